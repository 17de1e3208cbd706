"""The parent's handle on one worker process.

Workers are plain subprocesses. Unlike multiprocessing's, they need no
`__main__` guard, never import the user's script, and may have a daemon parent.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import weakref
from multiprocessing.connection import Connection
from typing import Any

_BOOTSTRAP = """
import sys
from multiprocessing.connection import Connection
channel, lifeline, memory = map(int, sys.argv[1:])
connection = Connection(channel)
sys.path[:] = connection.recv()
from torchrl_envs_ext.pool.worker import main
main(connection, lifeline, memory)
"""
# The workers are the parallelism; thread pools inside them would only compete.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_live: weakref.WeakSet[Process] = weakref.WeakSet()


class Process:
    """A worker, and the rows that it holds."""

    def __init__(self, rows: range, memory: int) -> None:
        self.rows, self.span = rows, slice(rows.start, rows.stop)
        ours, theirs = socket.socketpair()
        ours.setblocking(True)
        theirs.setblocking(True)
        lifeline, self._lifeline = os.pipe()
        self.connection = Connection(ours.detach())
        _live.add(self)
        fds = (theirs.fileno(), lifeline, memory)
        try:
            self._popen = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOTSTRAP, *map(str, fds)],
                pass_fds=fds,
                stdin=subprocess.DEVNULL,
                env={**_ONE_THREAD, **os.environ},
                start_new_session=True,  # Ctrl-C is for the parent to handle.
            )
        except BaseException:
            self.let_go()
            raise
        finally:
            theirs.close()
            os.close(lifeline)
        self.pid = self._popen.pid
        self.send(sys.path)

    @property
    def usable(self) -> bool:
        return not self.connection.closed and self._popen.poll() is None

    def send(self, request: Any) -> None:
        """Sends a request. A dead worker shows when its reply is awaited."""
        with contextlib.suppress(OSError):
            self.connection.send_bytes(pickle.dumps(request))

    def stop(self, grace: float = 0.0) -> str:
        """Ends the worker, by force after `grace` seconds, and says how it ended."""
        if self.connection.closed:
            return "was stopped"
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(grace)
        self._popen.kill()
        code = self._popen.wait()
        self.let_go()
        if code < 0:
            return f"was killed by signal {-code} ({signal.strsignal(-code)})"
        return f"exited with code {code}"

    def let_go(self) -> None:
        if not self.connection.closed:
            self.connection.close()
            os.close(self._lifeline)


def _let_go_after_fork() -> None:
    # A forked child's copies of the pipes would hide the parent's death.
    for process in list(_live):
        process.let_go()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go_after_fork)
