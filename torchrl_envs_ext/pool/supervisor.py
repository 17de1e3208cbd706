"""A pool of worker processes: starts them, waits for them, replaces lost ones."""

from __future__ import annotations

import contextlib
import itertools
import os
import select
import time
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import cloudpickle
import numpy as np

from torchrl_envs_ext.pool import buffers
from torchrl_envs_ext.pool.errors import WorkerError
from torchrl_envs_ext.pool.process import Process
from torchrl_envs_ext.pool.shard import Factory, Outcome
from torchrl_envs_ext.protocol import Episodes, RowConfig

_STARTUP_SECONDS = 300.0
_LIVENESS_MS = 200


def _shut_down(processes: list[Process], memory: int) -> None:
    for process in processes:
        process.send(None)
    deadline = time.monotonic() + 2.0
    for process in processes:
        process.stop(grace=max(deadline - time.monotonic(), 0.0))
    os.close(memory)


def _raised(rows: Sequence[int], text: str, error: Exception | None) -> WorkerError:
    who = f"row {rows[0]}" if len(rows) == 1 else f"rows {list(rows)}"
    failure = WorkerError(f"The simulator of {who} raised in its worker:\n{text}", (*rows,))
    failure.__cause__ = error
    return failure


class WorkerPool:
    """Spreads the rows over `workers` processes that write into shared buffers."""

    unbuffered = False

    def __init__(
        self, factory: Factory, config: RowConfig, first: Episodes, workers: int, timeout: float
    ) -> None:
        self._pickled_factory = cloudpickle.dumps((factory, config))
        self._first = Episodes.of(first)
        self._timeout = timeout
        self._memory = buffers.open_shared_file()
        self._processes: list[Process] = []
        self._finalize = weakref.finalize(self, _shut_down, self._processes, self._memory)
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            edges = [len(first) * i // workers for i in range(workers + 1)]
            for start, stop in itertools.pairwise(edges):
                self._processes.append(Process(range(start, stop), self._memory))
            self.layout = self._build(self._processes, describe=True)
            buffers.check_fits(self.layout, len(first))
            buffers.reserve(self._memory, buffers.size_of(self.layout, len(first)))
            self.buffers = buffers.Buffers(self.layout, len(first), self._memory)
            self._bind(self._processes)
            undo.pop_all()

    def close(self) -> None:
        self._finalize()
        self.__dict__.pop("buffers", None)

    @property
    def pids(self) -> list[int]:
        return [process.pid for process in self._processes if process.usable]

    def run(self, method: str, rows: np.ndarray, *args: Any, by_row: Sequence[Any] = ()) -> Outcome:
        """Runs a method of `Shard` on the rows of a mask, all workers at once.

        The arguments in `by_row` have an entry for each row, and come first.
        A lost worker fails every row that it held, asked or not.
        """
        requests = {}
        for process in self._processes:
            span = process.span
            if any(mask := rows[span].tobytes()):  # Bytes pickle faster than an array.
                text = [array[span][rows[span]] for array in self.buffers.text_in]
                own = (*(each[span] for each in by_row), *args)
                requests[process] = ("run", method, mask, own, text)
        outcome = Outcome()
        # A replay is a whole episode, which a limit meant for one step must not cut short.
        timeout = max(self._timeout, _STARTUP_SECONDS) if method == "replay" else self._timeout
        for process, reply in self._exchange(requests, timeout).items():
            if isinstance(reply, WorkerError):
                outcome.failures.update(dict.fromkeys(process.rows, reply))
                continue
            results, failures, text = reply
            outcome.results.update({process.rows[i]: value for i, value in results.items()})
            for index, report in failures.items():
                outcome.failures[process.rows[index]] = _raised([process.rows[index]], *report)
            for array, values in zip(self.buffers.text_out, text, strict=True):
                array[process.span][rows[process.span]] = values
        return outcome

    def revive(self) -> list[int]:
        """Replaces the lost workers, and returns their rows, which need a reset."""
        fresh = []
        with contextlib.ExitStack() as undo:
            for slot, process in enumerate(self._processes):
                if not process.usable:
                    process.stop()
                    fresh.append(Process(process.rows, self._memory))
                    undo.callback(fresh[-1].stop)
                    self._processes[slot] = fresh[-1]
            self._build(fresh, describe=False)
            self._bind(fresh)
            undo.pop_all()
        return [row for process in fresh for row in process.rows]

    def _build(self, processes: Sequence[Process], describe: bool) -> Any:
        requests = {
            each: (
                "build",
                self._pickled_factory,
                self._first[each.span],
                describe and 0 in each.rows,
            )
            for each in processes
        }
        return self._start_up(requests).get(self._processes[0])

    def _bind(self, processes: Sequence[Process]) -> None:
        size = len(self._first)
        self._start_up({each: ("bind", self.layout, size, each.span) for each in processes})

    def _start_up(self, requests: Mapping[Process, Any]) -> dict[Process, Any]:
        replies = self._exchange(requests, max(self._timeout, _STARTUP_SECONDS))
        for reply in replies.values():
            if isinstance(reply, WorkerError):
                # Bad arguments raise the same type with workers as without.
                cause = reply.__cause__
                if cause is None:
                    raise reply
                cause.add_note(str(reply))
                raise cause
        return replies

    def _exchange(self, requests: Mapping[Process, Any], timeout: float) -> dict[Process, Any]:
        """Returns each worker's reply, or a `WorkerError` in its place."""
        replies: dict[Process, Any] = {}
        waiting: dict[int, Process] = {}
        poller = select.poll()
        deadline = time.monotonic() + timeout
        try:
            for process, request in requests.items():
                if process.connection.closed:
                    replies[process] = _lost(process, process.stop())
                    continue
                waiting[process.connection.fileno()] = process
                poller.register(process.connection.fileno(), select.POLLIN)
                process.send(request)
            while waiting:
                ready = {fd for fd, _ in poller.poll(_LIVENESS_MS)}
                late = not ready and time.monotonic() > deadline
                for fd, process in list(waiting.items()):
                    if fd in ready:
                        replies[process] = _receive(process)
                    elif not ready and not process.usable:
                        replies[process] = _lost(process, process.stop())
                    elif late:
                        process.stop()
                        how = f"timed out after {timeout:g} s (worker_timeout) and was killed"
                        replies[process] = _lost(process, how)
                    else:
                        continue
                    poller.unregister(fd)
                    del waiting[fd]
        finally:
            # After Ctrl-C, a late reply would pass for the next request's.
            for process in waiting.values():
                process.stop()
        return replies


def _receive(process: Process) -> Any:
    try:
        value, report = process.connection.recv()
    except (EOFError, OSError):
        return _lost(process, process.stop(grace=0.2))
    return value if report is None else _raised(process.rows, *report)


def _lost(process: Process, how: str) -> WorkerError:
    return WorkerError(
        f"The worker of rows {list(process.rows)} (pid {process.pid}) {how}. "
        "Call reset() to replace it.",
        tuple(process.rows),
    )
