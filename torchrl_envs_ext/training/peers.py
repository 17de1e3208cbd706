"""The processes of one run, and what they tell each other over torch.distributed."""

from __future__ import annotations

import contextlib
import datetime
import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist

_TIMEOUT = datetime.timedelta(minutes=30)
_FEW = 4  # So many processes are quicker to add up all the parts each than to share that out.
_FIRST_BYTES = 2048  # A batch's report fits, and so takes one exchange.
_runs = itertools.count()


class Peers:
    """A process on its own. Each method is called by all of a run's processes together."""

    rank, size, local_rank = 0, 1, 0

    def total(self, tensor: torch.Tensor) -> torch.Tensor:
        """Returns the sum over the processes, which is the same in all. It may reuse `tensor`."""
        return tensor

    def gather(self, message: bytes) -> list[bytes]:
        """Returns each process's message."""
        return [message]


class GlooPeers(Peers):
    """`explain` may say why the others no longer answer."""

    def __init__(
        self, store: Any, rank: int, size: int, loopback: bool, explain: Callable[[], str] = str
    ) -> None:
        self.rank, self.size, self.local_rank, self._explain = rank, size, rank, explain
        gloo: Any = dist.ProcessGroupGloo
        with _threads_that_wait_their_turn():
            if loopback:
                options = (
                    gloo._Options()
                )  # By default it listens on the address of the host's name.
                options._devices = [gloo.create_device(hostname="127.0.0.1")]
                options._timeout, options._threads = _TIMEOUT, 1
            self._group = gloo(store, rank, size, options if loopback else _TIMEOUT)

    def total(self, tensor: torch.Tensor) -> torch.Tensor:
        own = tensor.cpu().contiguous()
        if self.size > _FEW:
            self._wait(lambda: self._group.allreduce([own]))
            return own.to(tensor.device)
        return functools.reduce(torch.Tensor.add_, self._exchange(own)).to(tensor.device)

    def gather(self, message: bytes) -> list[bytes]:
        whole = len(message).to_bytes(8) + message
        firsts = self._exchange_bytes(whole[:_FIRST_BYTES].ljust(_FIRST_BYTES))
        ends, rests = [8 + int.from_bytes(each[:8]) for each in firsts], [b""] * self.size
        if max(ends) > _FIRST_BYTES:
            rests = self._exchange_bytes(whole.ljust(max(ends))[_FIRST_BYTES:])
        return [(a + b)[8:end] for a, b, end in zip(firsts, rests, ends, strict=True)]

    def _exchange_bytes(self, data: bytes) -> list[bytes]:
        parts = self._exchange(torch.frombuffer(bytearray(data), dtype=torch.uint8))
        return [part.numpy().tobytes() for part in parts]

    def _exchange(self, own: torch.Tensor) -> list[torch.Tensor]:
        """Returns each process's tensor."""
        parts = [torch.empty_like(own) for _ in range(self.size)]
        self._wait(lambda: self._group.allgather([parts], [own]))
        return parts

    def _wait(self, start: Callable[[], Any]) -> None:
        try:
            start().wait()
        except RuntimeError as error:
            raise PeerLost(
                f"Another of this run's {self.size} processes has ended{self._explain()}. The last "
                "checkpoint is whole: resume from it."
            ) from error

    def close(self) -> None:
        vars(self).pop("_group", None)


@contextlib.contextmanager
def _threads_that_wait_their_turn() -> Iterator[None]:
    """Threads that are started here take no core from another when they wake.

    Gloo's would take it from the thread that holds its lock, and then spin for a whole time slice.
    """
    is_usual = sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER
    try:
        with contextlib.suppress(OSError):
            if is_usual:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        yield
    finally:
        if is_usual and os.sched_getscheduler(0) == os.SCHED_BATCH:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


class PeerLost(ChildProcessError):
    pass


def under_torchrun() -> GlooPeers | None:
    """Joins the processes that `torchrun` has started, if it has started several."""
    if not (dist.is_available() and dist.is_torchelastic_launched()):
        return None
    if os.environ["WORLD_SIZE"] == "1":
        return None
    store, rank, size = next(dist.rendezvous("env://"))
    name = f"torchrl_envs_ext/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}/{next(_runs)}"
    one_machine = os.environ["LOCAL_WORLD_SIZE"] == str(size)
    peers = GlooPeers(dist.PrefixStore(name, store), rank, size, one_machine)
    peers.local_rank = int(os.environ["LOCAL_RANK"])
    return peers
