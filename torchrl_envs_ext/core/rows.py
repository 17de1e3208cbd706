"""The state of every row: its seed, its episode, and whether it may step."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.core.streams import Streams, later_seeds
from torchrl_envs_ext.pool.buffers import Buffers, check_fits
from torchrl_envs_ext.pool.local import LocalPool
from torchrl_envs_ext.pool.shard import Factory, History, Outcome, without
from torchrl_envs_ext.pool.supervisor import WorkerPool
from torchrl_envs_ext.protocol import Ending, Episode, Episodes, Failures, Outs, RowConfig

_RUNNING, _ENDED, _UNSTARTED, _FAILED, _ORPHANED = range(5)
_PROBED_FROM = 1024
"""So many rows take long to seed and build, so one is built first to see that they fit."""
_WHY_NOT = {
    _ENDED: "has finished its episode",
    _UNSTARTED: "has not been reset",
    _FAILED: "lost its episode to an error or an interruption",
    _ORPHANED: "lost its worker",
}


class Rows(Streams):
    """Drives a pool, and refuses to step a row that needs a reset.

    Attributes:
        resets: Counts the calls of `reset`.
    """

    def __init__(
        self,
        factory: Factory,
        config: RowConfig,
        size: int,
        seed: int | None,
        workers: int,
        timeout: float,
        restart: bool,
    ) -> None:
        if size >= _PROBED_FROM:
            _check_fits(factory, config, size, workers, timeout)
        super().__init__(size, seed)
        self._restart, self.resets = restart, 0
        self._pool_arguments = factory, config, workers, timeout
        self._pid = os.getpid()
        self.lock = threading.RLock()
        """Held for each of the env's calls, so that two threads take turns."""
        self._status = np.full(size, _UNSTARTED, np.uint8)
        self._zeros = bytes(size)
        """Comparing bytes is the quickest way to ask whether an array has any other value."""
        self.pool = self._start_pool()

    def _start_pool(self) -> LocalPool | WorkerPool:
        factory, config, workers, timeout = self._pool_arguments
        if workers:
            return WorkerPool(factory, config, self.upcoming, workers, timeout)
        # A row that is to restart shows its last observation, which only a buffer keeps.
        return LocalPool(factory, config, self.upcoming, unbuffered=not self._restart)

    @property
    def arrays(self) -> Buffers:
        return self.pool.buffers

    def adopt(self) -> None:
        """Makes a copy that was inherited through fork behave like a pickled one."""
        if self._pid == os.getpid():
            return
        self._pid, self.lock = os.getpid(), threading.RLock()
        seeds = self.upcoming.streams.tolist() if self.seeded else None
        if seeds and multiprocessing.parent_process() and (turn := self.turns.take()):
            seeds = later_seeds(seeds[0], self.size, turn)
        self.reseed(seeds)
        if isinstance(self.pool, WorkerPool):
            self.forget()
            self.pool = self._start_pool()

    def forget(self) -> None:
        """Returns every row to the state before its first reset."""
        self.episodes = Episodes.of([None] * self.size)
        self._status[:] = _UNSTARTED

    def reset(self, rows: Sequence[int], options: Mapping[str, Any]) -> None:
        self.resets += 1
        self._start("reset", self.mask(rows), [self.upcoming], options)

    def replay(self, episodes: Episodes, histories: Sequence[History]) -> None:
        """Puts rows in the state that an episode, its options and its actions lead to."""
        rows = episodes.indices >= 0
        self._start("replay", rows, [episodes, histories])
        self._note_endings(rows)

    def copy_out(self, rows: Sequence[int]) -> list[bytes]:
        return _results(self.pool.run("copy_out", self.mask(rows)), rows)

    def copy_in(self, episodes: Episodes, parts: Sequence[np.ndarray]) -> None:
        """Fills the rows that have an episode; `parts` are those of `Shard.copy_in`."""
        rows = episodes.indices >= 0
        self._start("copy_in", rows, [episodes, *parts])
        self._note_endings(rows)

    def _start(self, method: str, pending: np.ndarray, by_row: list[Any], *args: Any) -> None:
        for attempts_left in (1, 0) if self._restart else (0,):
            self._status[pending] = _FAILED
            failures = self._revive(pending)
            failures = failures or self.pool.run(method, pending, *args, by_row=by_row).failures
            self._orphan(list(failures))
            started = without(pending, failures)
            self._status[started] = _RUNNING
            self.episodes.copy_from(by_row[0], started)
            if method == "reset":  # Even if another row failed: no episode is played twice.
                self.upcoming.indices += started
            pending = pending & ~started
            if not pending.any():
                return
            error = failures[int(pending.argmax())]
            if not attempts_left:
                raise error
            warnings.warn(f"Retrying a failed reset. {error}", RuntimeWarning, stacklevel=2)

    def _revive(self, rows: np.ndarray) -> Failures:
        """Replaces lost workers. If a new one is lost too, that is a failure of `rows`."""
        if isinstance(self.pool, WorkerPool):
            try:
                self._orphan(self.pool.revive())
            except Exception as error:
                return dict.fromkeys(np.flatnonzero(rows).tolist(), error)
        return {}

    def _orphan(self, rows: Sequence[int]) -> None:
        for row in rows:
            if self._status[row] == _RUNNING:
                self._status[row] = _ORPHANED

    def check_steppable(self, rows: Sequence[int]) -> None:
        if self._status.tobytes() == self._zeros:
            return
        blocked = self.mask(rows) & (self._status != _RUNNING)
        if self._restart:
            blocked &= self._status != _ORPHANED
        if blocked.any():
            row = blocked.argmax()
            who = f"Row {row} of the env" if self.size > 1 else "The env"
            raise RuntimeError(f"{who} {_WHY_NOT[self._status[row]]}. Call reset() before step().")

    def has_episode(self, row: int | slice = slice(None)) -> bool:
        """Tells whether the row, or else every row, shows a real frame of its episode."""
        return bool(np.all(self._status[row] <= _ENDED))

    def step(self, rows: Sequence[int], outs: Outs = ()) -> None:
        """With `outs`, it also does what `draw` does."""
        asked = moving = self.mask(rows)
        orphans = []
        if self._restart and np.count_nonzero(self._status):
            moving = asked & (self._status == _RUNNING)
            orphans = np.flatnonzero(asked & ~moving).tolist()
        try:
            failures = self.pool.run("step", moving, outs).failures
        except BaseException:
            self._status[asked] = _FAILED
            raise
        if failures or orphans:
            self._lose(asked, failures, orphans)
        self._note_endings(asked)

    def _lose(self, asked: np.ndarray, failures: Failures, orphans: list[int]) -> None:
        lost = sorted({*orphans, *(row for row in failures if asked[row])})
        self._status[lost] = _FAILED
        self._orphan(list(failures))
        if not self._restart:
            self._note_endings(asked)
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

    def any_ended(self) -> bool:
        return self.pool.buffers.endings.tobytes() != self._zeros

    def _note_endings(self, rows: np.ndarray) -> None:
        if self.any_ended():
            endings = self.pool.buffers.endings
            self._status[rows & (endings != 0) & (self._status == _RUNNING)] = _ENDED

    def draw(self, outs: Outs) -> None:
        """Has the simulator of an unbuffered pool write every row's observations."""
        assert isinstance(self.pool, LocalPool)
        if failures := self.pool.simulator.draw(self._every_row, outs):
            self._status[list(failures)] = _FAILED
            raise failures[min(failures)]

    def call(self, name: str, rows: Sequence[int], *args: Any) -> list[Any]:
        """Calls a method of the rows' simulators, and returns the results in order."""
        return _results(self.pool.run("call", self.mask(rows), name, args), rows)


def _check_fits(
    factory: Factory, config: RowConfig, size: int, workers: int, timeout: float
) -> None:
    one = factory, config, Episodes.of([Episode(0, 0)])
    with contextlib.closing(WorkerPool(*one, 1, timeout) if workers else LocalPool(*one)) as pool:
        check_fits(pool.layout, size)


def _results(outcome: Outcome, rows: Sequence[int]) -> list[Any]:
    if outcome.failures:
        raise outcome.failures[min(outcome.failures)]
    return [outcome.results[row] for row in rows]
