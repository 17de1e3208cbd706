"""A pool with no workers: every row runs in this process."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.pool.buffers import Buffers, check_fits
from torchrl_envs_ext.pool.share import Factory, Outcome, Share
from torchrl_envs_ext.protocol import Episodes, RowConfig


class LocalPool:
    """Has the interface of `WorkerPool`.

    With `unbuffered`, a simulator that `redraws` gets no buffers for its observations.
    """

    def __init__(
        self, factory: Factory, config: RowConfig, first: Episodes, unbuffered: bool = False
    ) -> None:
        self.pids: list[int] = []
        self._share: Share | None = Share(factory, config, first)
        self.simulator = self._share.simulator
        self.unbuffered = unbuffered and self.simulator.redraws
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            self.layout = stored = self.simulator.layout()
            check_fits(self.layout, len(first))
            if self.unbuffered:
                stored = dataclasses.replace(stored, observations={})
            self.buffers = Buffers(stored, len(first))
            self._share.bind(self.buffers, slice(None))
            undo.pop_all()

    def run(self, method: str, rows: np.ndarray, *args: Any, by_row: Sequence[Any] = ()) -> Outcome:
        outcome: Outcome = getattr(self._share, method)(rows, *by_row, *args)
        if len(rows) > 1:
            for row, error in outcome.failures.items():
                error.add_note(f"Raised by row {row} of the batch.")
        return outcome

    def close(self) -> None:
        share, self._share = self._share, None
        if share:
            share.simulator.close()
