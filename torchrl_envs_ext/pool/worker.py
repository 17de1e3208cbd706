"""The worker's side: answers the parent's requests until the parent goes away."""

from __future__ import annotations

import contextlib
import fcntl
import os
import pickle
import select
import signal
import traceback
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from torchrl_envs_ext.pool.buffers import Buffers
from torchrl_envs_ext.pool.shard import Shard
from torchrl_envs_ext.protocol import Episodes, Layout


def _die_with_parent(lifeline: int) -> None:
    """Has the kernel kill this process when the parent's end of the pipe closes.

    That works while a simulator holds the GIL and, unlike PR_SET_PDEATHSIG, does
    not fire when merely the thread that started the worker ends.
    """
    if hasattr(fcntl, "F_SETSIG"):
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    poller = select.poll()
    poller.register(lifeline)
    if poller.poll(0):
        os._exit(0)


def _report(error: Exception) -> tuple[str, Exception | None]:
    """Returns the traceback, and the exception itself if it can travel."""
    text = "".join(traceback.format_exception(error))
    try:
        return text, pickle.loads(pickle.dumps(error))
    except Exception:
        return text, None


class _Worker:
    def __init__(self, memory: int) -> None:
        self._memory = memory
        self.shard: Shard | None = None

    def build(self, pickled_factory: bytes, first: Episodes, describe: bool) -> Any:
        factory, config = pickle.loads(pickled_factory)
        self.shard = Shard(factory, config, first)
        return self.shard.simulator.layout() if describe else None

    def bind(self, layout: Layout, size: int, span: slice) -> None:
        assert self.shard
        self._buffers, self._span = Buffers(layout, size, self._memory), span
        self.shard.bind(self._buffers, span)

    def run(self, method: str, mask: bytes, args: tuple[Any, ...], text: list[Any]) -> Any:
        rows = np.frombuffer(mask, np.bool_)
        for array, values in zip(self._buffers.text_in, text, strict=True):
            array[self._span][rows] = values
        outcome = getattr(self.shard, method)(rows, *args)
        failures = {row: _report(error) for row, error in outcome.failures.items()}
        return outcome.results, failures, [a[self._span][rows] for a in self._buffers.text_out]


def main(connection: Connection, lifeline: int, memory: int) -> None:
    _die_with_parent(lifeline)
    with contextlib.suppress(AttributeError, OSError):
        # A worker that wakes must not push aside the parent, which has others to wake.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    for fd in (connection.fileno(), lifeline, memory):
        os.set_inheritable(fd, False)
    worker = _Worker(memory)
    with contextlib.suppress(EOFError, ConnectionError):
        while (request := connection.recv()) is not None:
            try:
                reply = pickle.dumps((getattr(worker, request[0])(*request[1:]), None))
            except Exception as error:
                reply = pickle.dumps((None, _report(error)))
            connection.send_bytes(reply)
    if worker.shard:
        worker.shard.simulator.close()
