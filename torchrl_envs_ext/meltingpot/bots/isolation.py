"""Keeps a call of a policy from depending on, or changing, the process's own settings."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch

from torchrl_envs_ext.meltingpot.stock.seeding import seeded_globals


@contextlib.contextmanager
def isolated(seed: int, device: torch.device, threads: int = 1) -> Iterator[None]:
    """Lends the global generators, seeded, and limits torch's threads, on which sums depend."""
    with seeded_globals(seed), _seeded_torch(seed, device), _threads_at_most(threads):
        yield


@contextlib.contextmanager
def _seeded_torch(seed: int, device: torch.device) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(seed)
        if device.type != "cpu":
            backend = torch.get_device_module(device)
            stack.callback(backend.set_rng_state, backend.get_rng_state(device), device)
            # `manual_seed` is for the current device. A backend with only one has no selector.
            with getattr(backend, "device", contextlib.nullcontext)(device):
                backend.manual_seed(seed)
        yield


@contextlib.contextmanager
def _threads_at_most(limit: int) -> Iterator[None]:
    threads = torch.get_num_threads()
    try:
        if threads > limit:
            torch.set_num_threads(limit)
        yield
    finally:
        if threads > limit:
            torch.set_num_threads(threads)
