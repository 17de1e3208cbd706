"""A pool with no workers: every row runs in this process."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from torchrl_envs_ext.pool.buffers import Buffers
from torchrl_envs_ext.pool.rows import Jobs, Outcome, Row, Rules, run_rows
from torchrl_envs_ext.protocol import Episode


class LocalPool:
    """Has the interface of `WorkerPool`."""

    def __init__(self, rules: Rules, first: Sequence[Episode]) -> None:
        self.pids: list[int] = []
        self.rows: dict[int, Row] = {}
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            for index, episode in enumerate(first):
                self.rows[index] = Row(rules, episode)
            self.layout = self.rows[0].layout()
            self.buffers = Buffers(self.layout, len(first))
            for index, row in self.rows.items():
                row.bind(self.buffers, index)
            undo.pop_all()

    def run(self, method: str, jobs: Jobs) -> Outcome:
        outcome = run_rows(self.rows, method, jobs)
        if len(self.rows) > 1:
            for index, error in outcome.failures.items():
                error.add_note(f"Raised by row {index} of the batch.")
        return outcome

    def close(self) -> None:
        while self.rows:
            self.rows.popitem()[1].simulator.close()
