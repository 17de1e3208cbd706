"""The state of every row: its seed, its episode, and whether it may step."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from torchrl_envs_ext.core.streams import Streams
from torchrl_envs_ext.pool.local import LocalPool
from torchrl_envs_ext.pool.rows import Jobs, Rules
from torchrl_envs_ext.pool.supervisor import WorkerPool
from torchrl_envs_ext.protocol import Arrays, Ending, Episode

_UNSTARTED = "has not been reset"
_ENDED = "has finished its episode"
_FAILED = "lost its episode to an error or an interruption"
_ORPHANED = "lost its worker"


class Batch(Streams):
    """Drives a pool, and refuses to step a row that needs a reset."""

    def __init__(
        self, rules: Rules, size: int, seed: int | None, workers: int, timeout: float, restart: bool
    ) -> None:
        super().__init__(size, seed)
        self._restart = restart
        self._recipe = rules, workers, timeout
        self._pid = os.getpid()
        self._blocked = dict.fromkeys(range(size), _UNSTARTED)
        self._step_all: Jobs = dict.fromkeys(range(size), ())
        self.pool = self._start_pool()

    def _start_pool(self) -> LocalPool | WorkerPool:
        rules, workers, timeout = self._recipe
        if workers:
            return WorkerPool(rules, self.upcoming, workers, timeout)
        return LocalPool(rules, self.upcoming)

    def adopt(self) -> None:
        """Makes a copy that was inherited through fork behave like a pickled one."""
        if self._pid == os.getpid():
            return
        self._pid = os.getpid()
        self.reseed([episode.stream for episode in self.upcoming] if self.seeded else None)
        if isinstance(self.pool, WorkerPool):
            self._blocked = dict.fromkeys(range(self.size), _UNSTARTED)
            self.episodes = [None] * self.size
            self.pool = self._start_pool()

    def reset(self, rows: Sequence[int], options: Mapping[str, Any]) -> None:
        self._start("reset", {row: (self.upcoming[row], options) for row in rows})

    def replay(self, logs: Mapping[int, tuple[Episode, Mapping[str, Any], Arrays]]) -> None:
        """Puts rows in the state that an episode, its options and its actions lead to."""
        self._start("replay", logs)
        self._note_endings(list(logs))

    def forget(self, row: int) -> None:
        """Returns a row to the state before its first reset."""
        self.episodes[row], self._blocked[row] = None, _UNSTARTED

    def _start(self, method: str, jobs: Jobs) -> None:
        pending = dict(jobs)
        for attempts_left in (1, 0) if self._restart else (0,):
            self._blocked.update(dict.fromkeys(pending, _FAILED))
            if isinstance(self.pool, WorkerPool):
                self._orphan(self.pool.revive())
            outcome = self.pool.run(method, pending)
            self._orphan([row for row in outcome.failures if row not in pending])
            for row in outcome.results:
                self.episodes[row] = pending.pop(row)[0]
                del self._blocked[row]
                if method == "reset":  # Even if another row failed: no episode is played twice.
                    self.upcoming[row] = self.upcoming[row].next()
            if not pending:
                return
            error = outcome.failures[min(pending)]
            if not attempts_left:
                raise error
            warnings.warn(f"Retrying a failed reset. {error}", RuntimeWarning, stacklevel=2)

    def _orphan(self, rows: Sequence[int]) -> None:
        for row in rows:
            self._blocked.setdefault(row, _ORPHANED)

    def check_steppable(self, rows: Sequence[int]) -> None:
        for row, reason in self._blocked.items():
            if row in rows and not (self._restart and reason is _ORPHANED):
                who = f"Row {row} of the env" if self.size > 1 else "The env"
                raise RuntimeError(f"{who} {reason}. Call reset() before step().")

    def has_episode(self, row: int) -> bool:
        """Tells whether the row's buffers show a real frame of its episode."""
        return self._blocked.get(row, _ENDED) is _ENDED

    def step(self, rows: Sequence[int]) -> None:
        orphans = [row for row in rows if row in self._blocked] if self._blocked else []
        whole = len(rows) == self.size and not orphans
        jobs = self._step_all if whole else {row: () for row in rows if row not in orphans}
        try:
            failures = self.pool.run("step", jobs).failures
        except BaseException:
            self._blocked.update(dict.fromkeys(rows, _FAILED))
            raise
        if failures or orphans:
            self._lose(rows, failures, orphans)
        self._note_endings(rows)

    def _lose(
        self, rows: Sequence[int], failures: Mapping[int, Exception], orphans: list[int]
    ) -> None:
        lost = sorted({*orphans, *(row for row in failures if row in rows)})
        self._blocked.update(dict.fromkeys(lost, _FAILED))
        self._orphan(list(failures))
        if not self._restart:
            self._note_endings(rows)
            raise failures[min(failures)]
        cause = failures[min(failures)] if failures else "Their worker was lost."
        warnings.warn(
            f"Rows {lost} end here and restart at their next reset. {cause}",
            RuntimeWarning,
            stacklevel=2,
        )
        self.pool.buffers.endings[lost] = Ending.TRUNCATED
        for reward in self.pool.buffers.rewards.values():
            reward[lost] = 0

    def _note_endings(self, rows: Sequence[int]) -> None:
        for row in self.pool.buffers.endings.nonzero()[0].tolist():
            if row in rows:
                self._blocked.setdefault(row, _ENDED)

    def call(self, name: str, rows: Sequence[int], *args: Any) -> list[Any]:
        """Calls a method of the rows' simulators, and returns the results in order."""
        outcome = self.pool.run("call", dict.fromkeys(rows, (name, *args)))
        if outcome.failures:
            raise outcome.failures[min(outcome.failures)]
        return [outcome.results[row] for row in rows]
