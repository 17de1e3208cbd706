"""Keeps a call of a policy from depending on, or changing, anything outside its episode."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import cloudpickle
import torch

from torchrl_envs_ext.meltingpot.stock.blueprint import seeded_globals


def generators(device: torch.device) -> list[torch.Generator]:
    """Returns the global generators from which a policy on the device may draw."""
    if device.type == "cuda":
        return [torch.default_generator, torch.cuda.default_generators[device.index]]
    return [torch.default_generator]


@contextlib.contextmanager
def threads_at_most(limit: int) -> Iterator[None]:
    threads = torch.get_num_threads()
    try:
        if threads > limit:
            torch.set_num_threads(limit)
        yield
    finally:
        if threads > limit:
            torch.set_num_threads(threads)


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[list[bool]]:
    """Lends seeded generators and one thread, so that every process computes alike.

    The list then says whether Python's or NumPy's generator was drawn from.
    """
    lent = generators(device)
    with seeded_globals(seed) as used, threads_at_most(1):
        states = [generator.get_state() for generator in lent]
        try:
            for generator in lent:
                generator.manual_seed(seed)
            yield used
        finally:
            for generator, state in zip(lent, states, strict=True):
                generator.set_state(state)


class PolicyImage(cloudpickle.Pickler):
    """Its `content` changes with anything that a copy of the policy would take along."""

    def __init__(self, policy: Any) -> None:
        super().__init__(file := io.BytesIO())
        # The pickler's memo keeps each tensor alive, so no other can take its id.
        self.dump(policy)
        self.content = file.getvalue()

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, torch.Tensor):  # Too large to read in every frame.
            return tuple, ((id(obj), obj._version),)
        return super().reducer_override(obj)
