"""`processes=`: starts the further processes of a run on this machine, and ends them."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, Pipe, wait

import cloudpickle
import torch.distributed as dist
from tqdm.auto import tqdm

from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.training.peers import GlooPeers, PeerLost, Peers

_BOOTSTRAP = f"""
import sys
from multiprocessing.connection import Connection
connection = Connection(int(sys.argv[1]))
sys.path[:] = connection.recv()
from {__name__} import serve
serve(connection)
"""
_SECONDS_TO_END = 5


@contextlib.contextmanager
def launch(size: int, work: Callable[[Peers], object]) -> Iterator[Peers]:
    """Has `size - 1` new processes call `work`, and yields this one's side."""
    try:
        pickled = cloudpickle.dumps(work)
    except Exception as error:
        raise ValueError(
            f"The run's arguments cannot be sent to other processes ({error}). A transform, "
            "network or algorithm must not refer to an open file, a lock or a running env."
        ) from error
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        helpers = [stack.enter_context(contextlib.closing(_Helper(n))) for n in range(1, size)]

        def explain() -> str:
            ended = wait([each.connection for each in helpers], _SECONDS_TO_END)
            return "".join(each.last_words() for each in helpers if each.connection in ended)

        for helper in helpers:
            helper.connection.send(sys.path)
        path = os.path.join(folder, "store")  # They meet in a file, so no port is opened for it.
        for helper in helpers:
            helper.start(path, size, pickled)
        peers = GlooPeers(dist.FileStore(path, size), 0, size, True, explain)
        with contextlib.closing(peers):
            yield peers


class _Helper:
    def __init__(self, rank: int) -> None:
        self._rank, (self.connection, theirs) = rank, Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOTSTRAP, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for the first process to handle.
            )

    def start(self, path: str, size: int, work: bytes) -> None:
        """Returns once it is about to meet the others."""
        try:
            self.connection.send((path, self._rank, size, work))
            words = self.connection.recv()
        except (EOFError, OSError):
            words = self.last_words()
        if words is not None:
            raise PeerLost(f"Another of this run's {size} processes could not start{words}.")

    def last_words(self) -> str:
        with contextlib.suppress(EOFError, OSError):
            return self.connection.recv()
        status = self._process.wait()
        how = (
            f"was killed by {signal.Signals(-status).name}" if status < 0 else f"left with {status}"
        )
        return f": process {self._rank} {how}"

    def close(self) -> None:
        self.connection.close()
        self._process.kill()  # It has nothing to save.
        self._process.wait()


def serve(connection: Connection) -> None:
    path, rank, size, pickled = connection.recv()
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which would outlive a kill.
    try:
        work = catalogue.stock().unpickle(pickled)  # It may hold a stock config.
        connection.send(None)
        work(peers := GlooPeers(dist.FileStore(path, size), rank, size, True))
        del peers
    except PeerLost:
        pass
    except BaseException as error:
        said = "".join(traceback.format_exception_only(error)).strip().rstrip(".")
        with contextlib.suppress(OSError):
            connection.send(f": process {rank} raised {said}")
