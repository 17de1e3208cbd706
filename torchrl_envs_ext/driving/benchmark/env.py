"""An env whose resets follow a suite."""

from __future__ import annotations

import copy
import dataclasses
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
import tqdm
from tensordict import TensorDict, TensorDictBase

from torchrl_envs_ext import _checks
from torchrl_envs_ext.core.base import SeededEnv
from torchrl_envs_ext.core.callers import through_transforms
from torchrl_envs_ext.core.env import one_at_a_time
from torchrl_envs_ext.driving.benchmark.catalogue import CARLA_VERSION
from torchrl_envs_ext.driving.benchmark.report import BenchmarkReport, EpisodeResult
from torchrl_envs_ext.driving.benchmark.suite import BenchmarkEpisode, BenchmarkSuite
from torchrl_envs_ext.driving.env import DrivingEnv
from torchrl_envs_ext.driving.gym.env import DriveEnvWrapper
from torchrl_envs_ext.driving.metadrive import engine
from torchrl_envs_ext.driving.metadrive.env import MetaDriveWrapper
from torchrl_envs_ext.driving.outcomes import DRIVING_OUTCOMES, OTHER, TIMEOUT
from torchrl_envs_ext.driving.simulator import OUTCOME, RETURN
from torchrl_envs_ext.rollouts.loop import checked_transforms

__all__ = ["BenchmarkEnvWrapper"]

Policy = Callable[[TensorDictBase], TensorDictBase]


@dataclasses.dataclass
class _Run:
    """An episode under way, and the number of resets that came before it."""

    episode: BenchmarkEpisode
    turn: int
    steps: int = 0


@dataclasses.dataclass
class _Evaluation:
    results: dict[int, EpisodeResult | None] = dataclasses.field(default_factory=dict)
    """By turn; None for an episode that was lost."""
    replay_errors: list[OSError] = dataclasses.field(default_factory=list)


def _as_driving_env(env: Any, suite: BenchmarkSuite, kwargs: dict[str, Any]) -> DrivingEnv:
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
    # They serve the reset that shows the shapes, but would also fill in for an episode without any.
    trial = suite[0].params if all(episode.params for episode in suite) else None
    return DriveEnvWrapper(env, **{"reset_params": trial, **kwargs})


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
        col_is_failure: Whether a collision ends an episode, in every suite. None leaves
            it to each.
        **kwargs: `seed`; for a Gym env, also the arguments of `DriveEnvWrapper`.
    """

    def __init__(
        self,
        env: Any,
        suite: str | BenchmarkSuite | Iterable[str | BenchmarkSuite] = "FullTown01-v0",
        mode: str = "order",
        *,
        benchmark_dir: str | os.PathLike[str] | None = None,
        carla_version: str = CARLA_VERSION,
        col_is_failure: bool | None = None,
        **kwargs: Any,
    ) -> None:
        mode = _checks.one_of("mode", mode, ("order", "random"))
        suite = BenchmarkSuite.load(
            suite,
            benchmark_dir=benchmark_dir,
            carla_version=carla_version,
            col_is_failure=col_is_failure,
        )
        if not suite:
            raise ValueError("The suite has no episodes.")
        inner = _as_driving_env(env, suite, kwargs)
        if type(self) is BenchmarkEnvWrapper:  # A copy must not read the pose files again.
            self._origin.args = env, suite, mode
            self._origin.kwargs = {name: self._origin.kwargs[name] for name in kwargs}
        self.suite, self.mode = suite, mode
        self._rows = inner._rows
        self._turn = 0
        self._runs: dict[int, _Run] = {}
        self._results: list[EpisodeResult] = []
        self._evaluation: _Evaluation | None = None
        self.__dict__["_inner"] = inner  # Not a submodule: it has no state to save or move.
        super().__init__(
            device=inner.device, batch_size=inner.batch_size, frame_skip=inner.frame_skip
        )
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
        runs = map(self._runs.get, range(self._rows.size))
        return self._per_row([run and run.episode for run in runs])

    def _restart_streams(self, seed: int, static: bool) -> None:
        self._inner._warn_if_unrepeatable()
        super()._restart_streams(seed, static)
        self._turn = 0

    def _choose(self, row: int) -> BenchmarkEpisode:
        if self.mode == "order" or self._evaluation:
            return self.suite[self._turn % len(self.suite)]
        generator = np.random.default_rng(self._rows.upcoming[row].seed)
        return self.suite[int(generator.integers(len(self.suite)))]

    @one_at_a_time
    def _reset(
        self, tensordict: TensorDictBase | None = None, *, seed: int | None = None, **options: Any
    ) -> TensorDict:
        inner = self._inner
        inner._ready("reset")
        rows = self._selected(self._mask(tensordict, "_reset"))
        options.pop("set_state", None)
        if options:
            raise ValueError(f"The suite sets reset()'s parameters: put {sorted(options)} in it.")
        if seed is not None:
            self._reseed_rows(seed, rows)
        for row in rows:
            episode = self._choose(row)
            if row in self._runs:
                self._record(self._runs.pop(row), None)
            inner._reset_rows([row], copy.deepcopy(dict(episode.params)))
            self._runs[row] = _Run(episode, self._turn)
            self._turn += 1
        return inner._emit(stepped=False)

    @one_at_a_time
    def _step(self, tensordict: TensorDictBase) -> TensorDict:
        inner = self._inner
        after = inner._drive(tensordict)
        for row in self._selected(self._mask(tensordict, "_step")):
            if row in self._runs:
                self._runs[row].steps += 1
                if inner._arrays.endings[row]:
                    self._finish(row, int(inner._arrays.observations[OUTCOME][row]))
        self._save_replays(inner._ended)
        return after

    def _finish(self, row: int, outcome: int) -> None:
        run, result = self._runs.pop(row), None
        if not self._inner._lost(row):
            paid = float(self._inner._arrays.observations[RETURN][row])
            suite, params = run.episode.suite, copy.deepcopy(run.episode.params)
            result = EpisodeResult(suite, params, DRIVING_OUTCOMES[outcome], paid, run.steps)
        self._record(run, result)

    def _record(self, run: _Run, result: EpisodeResult | None) -> None:
        if self._evaluation:
            if run.turn >= len(self.suite):
                return  # A row with nothing left to do has begun a second round.
            self._evaluation.results[run.turn] = result
        if result:
            self._results.append(result)

    def _save_replays(self, rows: Sequence[int]) -> None:
        try:
            self._inner._save_replays(rows)
        except OSError as error:
            if not self._evaluation:
                raise
            self._evaluation.replay_errors.append(error)

    def _finish_cut_short(self, after: TensorDictBase) -> None:
        """Counts the episodes that a transform has ended, which `_step` cannot see."""
        done = after["done"].reshape(-1).tolist()
        truncated = after.get("truncated", after["done"]).reshape(-1).tolist()
        rows = [row for row in self._runs if done[row]]
        for row in rows:
            self._finish(row, TIMEOUT if truncated[row] else OTHER)
        self._save_replays(rows)

    def report(self) -> BenchmarkReport:
        """Returns every episode that has finished so far, in the order of finishing."""
        return BenchmarkReport(tuple(self._results))

    @through_transforms
    def evaluate(
        self, policy: Policy, *, progress: bool = False, through: Any = None
    ) -> BenchmarkReport:
        """Drives each of the suite's episodes once, in any mode, and reports on those.

        Args:
            policy: Returns the tensordict that it is given, with the action set.
            progress: Whether to show a progress bar, if stderr is a terminal.
            through: A `TransformedEnv` around this env, to play through. By default the one
                that this is called on.

        Raises:
            OSError: A replay could not be saved. All episodes have still been driven,
                and are in `report()`.
        """
        env = through if checked_transforms(through, self) else self
        hidden = None if _checks.flag("progress", progress) else True
        bar = tqdm.tqdm(total=len(self.suite), unit="episode", leave=False, disable=hidden)
        evaluation = _Evaluation()
        results = evaluation.results
        self._turn, self._evaluation = 0, evaluation
        self._runs.clear()
        try:
            with bar, torch.no_grad():
                data = env.reset()
                while True:
                    data = env.step(policy(data))
                    self._finish_cut_short(data["next"])
                    if len(results) == len(self.suite):
                        break
                    bar.update(len(results) - bar.n)
                    data = env.maybe_reset(env.step_mdp(data))
        finally:
            self._turn, self._evaluation = 0, None
            self._runs.clear()
        if evaluation.replay_errors:
            error = evaluation.replay_errors[0]
            raise OSError(f"{error} The evaluation went on: report() has its episodes.") from error
        return BenchmarkReport(tuple(filter(None, map(results.get, range(len(self.suite))))))

    def close(self, *, raise_if_closed: bool = True) -> None:
        """Closes the wrapped env. Closing twice is harmless."""
        self.is_closed = True
        self._inner.close()
