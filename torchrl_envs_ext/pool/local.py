"""A pool with no workers: every row runs in this process."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.pool.buffers import Buffers, check_fits
from torchrl_envs_ext.pool.shard import Factory, Outcome, Shard
from torchrl_envs_ext.protocol import Episodes, RowConfig


class LocalPool:
    """Has the interface of `WorkerPool`.

    With `unbuffered`, a simulator that `redraws` gets no buffers for its observations.
    """

    def __init__(
        self, factory: Factory, config: RowConfig, first: Episodes, unbuffered: bool = False
    ) -> None:
        self.pids: list[int] = []
        self._shard: Shard | None = Shard(factory, config, first)
        self.simulator = self._shard.simulator
        self.unbuffered = unbuffered and self.simulator.redraws
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            self.layout = stored = self.simulator.layout()
            check_fits(self.layout, len(first))
            if self.unbuffered:
                stored = dataclasses.replace(stored, observations={})
            self.buffers = Buffers(stored, len(first))
            self._shard.bind(self.buffers, slice(None))
            undo.pop_all()

    def run(self, method: str, rows: np.ndarray, *args: Any, by_row: Sequence[Any] = ()) -> Outcome:
        outcome: Outcome = getattr(self._shard, method)(rows, *by_row, *args)
        if len(rows) > 1:
            for row, error in outcome.failures.items():
                error.add_note(f"Raised by row {row} of the batch.")
        return outcome

    def close(self) -> None:
        shard, self._shard = self._shard, None
        if shard:
            shard.simulator.close()
