"""The base of the driving envs."""

from __future__ import annotations

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from tensordict import TensorDict, TensorDictBase

from torchrl_envs_ext.core.env import SimulatorEnv, one_at_a_time
from torchrl_envs_ext.driving.outcomes import NO_OUTCOME, OTHER, TIMEOUT
from torchrl_envs_ext.driving.replay import Replay
from torchrl_envs_ext.driving.simulator import OUTCOME, DrivingSimulator, build
from torchrl_envs_ext.pool.errors import WorkerError
from torchrl_envs_ext.protocol import Ending, Outs


class DrivingEnv(SimulatorEnv):
    """Settles each episode when it ends, since only the env knows of `max_steps`."""

    _saves_replays = False
    _ended: list[int]

    def __init__(
        self,
        factory: Callable[[Replay | None], DrivingSimulator],
        *,
        replay_dir: str | os.PathLike[str] | None = None,
        replay_format: str = "gif",
        **kwargs: Any,
    ) -> None:
        if replay_dir is None and replay_format != "gif":
            warnings.warn("replay_format has no effect without replay_dir.", stacklevel=3)
        replay = None if replay_dir is None else Replay(replay_dir, replay_format)
        super().__init__(functools.partial(build, factory, replay), **kwargs)
        self._saves_replays = replay is not None
        if kwargs.get("seed") is not None:
            self._warn_if_unrepeatable()

    def _warn_if_unrepeatable(self) -> None:
        if reason := self._layout.info["why_unrepeatable"]:
            warnings.warn(f"The seed will not repeat this env's episodes. {reason}", stacklevel=4)

    def _restart_streams(self, seed: int, static: bool) -> None:
        self._warn_if_unrepeatable()
        super()._restart_streams(seed, static)

    @one_at_a_time
    def _step(self, tensordict: TensorDictBase) -> TensorDict:
        after = self._drive(tensordict)
        self._save_replays(self._ended)
        return after

    def _drive(self, tensordict: TensorDictBase) -> TensorDict:
        """Steps, and leaves the replays of the rows in `_ended` to the caller."""
        return super()._step(tensordict)

    def _step_rows(self, rows: Sequence[int], outs: Outs = ()) -> None:
        super()._step_rows(rows, outs)
        outcomes, endings = self._arrays.observations[OUTCOME], self._arrays.endings
        self._ended = []
        for row in rows:
            if not endings[row] or self._lost(row):
                outcomes[row] = NO_OUTCOME
                continue
            self._ended.append(row)
            if outcomes[row] == NO_OUTCOME:
                outcomes[row] = TIMEOUT if endings[row] & Ending.TRUNCATED else OTHER

    def _save_replays(self, rows: Sequence[int]) -> None:
        if rows and self._saves_replays:
            for problem in filter(None, self._rows.call("save_replay", rows)):
                raise OSError(f"A replay could not be saved. {problem}")

    def close(self, *, raise_if_closed: bool = True) -> None:
        """Saves the replays of unfinished episodes, and closes. Closing twice is harmless."""
        try:
            # A worker that is ending has neither the time to save, nor a way to report a failure.
            if self._saves_replays and not self.is_closed and self._rows._pid == os.getpid():
                with contextlib.suppress(WorkerError):
                    self._save_replays([r for r in range(self._rows.size) if not self._lost(r)])
        finally:
            super().close(raise_if_closed=raise_if_closed)

    def _lost(self, row: int) -> bool:
        """Tells whether the row's episode was cut short by a failure."""
        return not self._rows.has_episode(row)


def refuse_batch(kwargs: dict[str, Any], alternative: str) -> None:
    if kwargs.get("num_envs") is not None or kwargs.get("num_workers"):
        raise ValueError(f"One environment cannot be batched. Use {alternative}.")
