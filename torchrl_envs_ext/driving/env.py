"""The base of the driving envs."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

from torchrl_envs_ext.core.env import SimulatorEnv
from torchrl_envs_ext.driving.outcomes import NO_OUTCOME, TIMEOUT
from torchrl_envs_ext.driving.replay import Replay
from torchrl_envs_ext.driving.simulator import OUTCOME, DrivingSimulator, build
from torchrl_envs_ext.protocol import Ending


class DrivingEnv(SimulatorEnv):
    """Settles each episode when it ends, since only the env knows of `max_steps`."""

    def __init__(
        self,
        factory: Callable[[Replay | None], DrivingSimulator],
        *,
        replay_dir: str | os.PathLike[str] | None = None,
        replay_format: str = "gif",
        **kwargs: Any,
    ) -> None:
        replay = None if replay_dir is None else Replay(replay_dir, replay_format)
        super().__init__(functools.partial(build, factory, replay), **kwargs)
        self._saves_replays = replay is not None

    def _step_rows(self, rows: Sequence[int]) -> None:
        super()._step_rows(rows)
        outcomes, endings = self._arrays.observations[OUTCOME], self._arrays.endings
        ended = []
        for row in rows:
            if not endings[row] or self._lost(row):
                outcomes[row] = NO_OUTCOME
                continue
            ended.append(row)
            if outcomes[row] == NO_OUTCOME and endings[row] & Ending.TRUNCATED:
                outcomes[row] = TIMEOUT
        if ended and self._saves_replays:
            self._batch.call("save_replay", ended)

    def _lost(self, row: int) -> bool:
        """Tells whether the row's episode was cut short by a failure."""
        return not self._batch.has_episode(row)


def refuse_batch(kwargs: dict[str, Any], alternative: str) -> None:
    if kwargs.get("num_envs") is not None or kwargs.get("num_workers"):
        raise ValueError(f"One environment cannot be batched. Use {alternative}.")
