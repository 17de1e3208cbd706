"""An env whose resets follow a suite."""

from __future__ import annotations

import copy
import dataclasses
import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
import tqdm
from tensordict import TensorDict, TensorDictBase

from torchrl_envs_ext import _checks
from torchrl_envs_ext.core.base import SeededEnv
from torchrl_envs_ext.driving.benchmark.report import BenchmarkReport, EpisodeResult
from torchrl_envs_ext.driving.benchmark.suite import BenchmarkEpisode, BenchmarkSuite
from torchrl_envs_ext.driving.env import DrivingEnv
from torchrl_envs_ext.driving.gym.env import DriveEnvWrapper
from torchrl_envs_ext.driving.metadrive import engine
from torchrl_envs_ext.driving.metadrive.env import MetaDriveWrapper
from torchrl_envs_ext.driving.outcomes import DRIVING_OUTCOMES, NO_OUTCOME

__all__ = ["BenchmarkEnvWrapper"]


@dataclasses.dataclass
class _Run:
    """An episode under way, and the number of resets that came before it."""

    episode: BenchmarkEpisode
    turn: int
    steps: int = 0


def _as_driving_env(env: Any, first: BenchmarkEpisode, kwargs: dict[str, Any]) -> DrivingEnv:
    if isinstance(env, DrivingEnv):
        if unknown := sorted(kwargs.keys() - {"seed"}):
            raise ValueError(f"Pass {unknown} to the {type(env).__name__} that is wrapped.")
        env.set_seed(kwargs.get("seed"))
        return env
    if isinstance(env, torch.nn.Module):
        raise TypeError(
            f"Expected a Gym env, a DriveEnv or a MetaDriveEnv, got {type(env).__name__}. "
            "Transforms go around BenchmarkEnvWrapper, not inside it."
        )
    if engine.is_procedural(env):
        return MetaDriveWrapper(env, **{"time_limit": 1000, **kwargs})
    return DriveEnvWrapper(env, **{"reset_params": first.params, **kwargs})


class BenchmarkEnvWrapper(SeededEnv):
    """Gives each reset the parameters of one of a suite's episodes, and notes the outcomes.

    Args:
        env: A Gym or Gymnasium driving env, or one of this package's, which may be a
            batch. Unknown attributes are forwarded to it, and it closes with the wrapper.
        suite: A `BenchmarkSuite`, a name, or a list of them.
        mode: "order" visits each episode once, then wraps round; the rows of a batch
            share that order, and seeding restarts it. "random" follows the seed.
        benchmark_dir: The folder of the pose files, which CARLA suites need.
        carla_version: The subfolder to read, if the folder has DI-drive's layout.
        **kwargs: `seed`; for a Gym env, also the arguments of `DriveEnvWrapper`.
    """

    def __init__(
        self,
        env: Any,
        suite: str | BenchmarkSuite | Iterable[str | BenchmarkSuite],
        mode: str = "order",
        *,
        benchmark_dir: str | os.PathLike[str] | None = None,
        carla_version: str = "099",
        **kwargs: Any,
    ) -> None:
        mode = _checks.one_of("mode", mode, ("order", "random"))
        suite = BenchmarkSuite.load(suite, benchmark_dir=benchmark_dir, carla_version=carla_version)
        if not suite:
            raise ValueError("The suite has no episodes.")
        inner = _as_driving_env(env, suite[0], kwargs)
        self.suite, self.mode = suite, mode
        self._batch = inner._batch
        self._turn = 0
        self._runs: dict[int, _Run] = {}
        self._results: list[EpisodeResult] = []
        self._evaluated: dict[int, EpisodeResult | None] | None = None
        self.__dict__["_inner"] = inner  # Not a submodule: it has no state to save or move.
        super().__init__(device=inner.device, batch_size=inner.batch_size)
        self.__dict__["_env"] = inner

    def _make_specs(self, env: None) -> None:
        for part in ("observation", "action", "reward", "done"):
            setattr(self, f"full_{part}_spec", getattr(self._inner, f"full_{part}_spec").clone())

    def _init_env(self) -> None:
        pass

    def to(self, device: Any) -> BenchmarkEnvWrapper:
        """Moves the outputs, and those of the wrapped env, to `device`."""
        self._inner.to(device)
        return super().to(device)

    @property
    def episode(self) -> Any:
        """The episode under way, with its `suite` and `params`, or None; a list for a batch."""
        runs = map(self._runs.get, range(self._batch.size))
        return self._per_row([run and run.episode for run in runs])

    def _restart_streams(self, seed: int, static: bool) -> None:
        super()._restart_streams(seed, static)
        self._turn = 0

    def _choose(self, row: int) -> BenchmarkEpisode:
        if self.mode == "order" or self._evaluated is not None:
            return self.suite[self._turn % len(self.suite)]
        generator = np.random.default_rng(self._batch.upcoming[row].seed)
        return self.suite[int(generator.integers(len(self.suite)))]

    def _reset(
        self, tensordict: TensorDictBase | None = None, *, seed: int | None = None, **options: Any
    ) -> TensorDict:
        inner = self._inner
        inner._ready("reset")
        rows = self._rows(self._mask(tensordict, "_reset"))
        options.pop("set_state", None)
        if options:
            raise ValueError(f"The suite sets reset()'s parameters: put {sorted(options)} in it.")
        if seed is not None:
            self._reseed_rows(seed, rows)
        for row in rows:
            episode = self._choose(row)
            self._runs.pop(row, None)
            inner._reset_rows([row], copy.deepcopy(dict(episode.params)))
            self._runs[row] = _Run(episode, self._turn)
            self._turn += 1
        return inner._emit(inner._reset_outputs)

    def _step(self, tensordict: TensorDictBase) -> TensorDict:
        after = self._inner._step(tensordict)
        done = after["done"].reshape(-1).tolist()
        ended = []
        for row in self._rows(self._mask(tensordict, "_step")):
            if row in self._runs:
                self._runs[row].steps += 1
                if done[row]:
                    ended.append((row, self._runs.pop(row)))
        unexplained = [run for row, run in ended if not self._record(row, run, after)]
        if unexplained:
            raise ValueError(
                f"The episode {dict(unexplained[0].episode.params)} ended for no known reason. "
                f"The env's last info must set one of {', '.join(DRIVING_OUTCOMES)} to True."
            )
        return after

    def _record(self, row: int, run: _Run, after: TensorDictBase) -> bool:
        """Notes an episode's end; returns False if the env gave no reason for it."""
        result = None
        if not self._inner._lost(row):
            outcome = int(after["outcome"].reshape(-1)[row])
            if outcome == NO_OUTCOME:
                return False
            paid = float(after["episode_return"].reshape(-1)[row])
            suite, params = run.episode.suite, run.episode.params
            result = EpisodeResult(suite, params, DRIVING_OUTCOMES[outcome], paid, run.steps)
        if self._evaluated is not None:
            if run.turn >= len(self.suite):
                return True  # A row with nothing left to do has begun a second round.
            self._evaluated[run.turn] = result
        if result:
            self._results.append(result)
        return True

    def report(self) -> BenchmarkReport:
        """Returns every episode that has finished so far, in the order of finishing."""
        return BenchmarkReport(tuple(self._results))

    def evaluate(
        self, policy: Callable[[TensorDictBase], TensorDictBase], *, progress: bool = False
    ) -> BenchmarkReport:
        """Drives each of the suite's episodes once, in any mode, and reports on those.

        Args:
            policy: Returns the tensordict that it is given, with the action set.
            progress: Whether to show a progress bar, if stderr is a terminal.
        """
        results: dict[int, EpisodeResult | None] = {}
        self._turn, self._evaluated = 0, results
        bar = tqdm.tqdm(
            total=len(self.suite), unit="episode", leave=False, disable=None if progress else True
        )
        try:
            with bar, torch.no_grad():
                data = self.step(policy(self.reset()))
                while len(results) < len(self.suite):
                    bar.update(len(results) - bar.n)
                    data = self.step(policy(self.maybe_reset(self.step_mdp(data))))
        finally:
            self._turn, self._evaluated = 0, None
            self._runs.clear()
        return BenchmarkReport(tuple(filter(None, map(results.get, range(len(self.suite))))))

    def close(self, *, raise_if_closed: bool = True) -> None:
        """Closes the wrapped env. Closing twice is harmless."""
        self.is_closed = True
        self._inner.close()
