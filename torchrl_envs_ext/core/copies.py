"""Pickles an env as the arguments that built it, with its seed and device."""

from __future__ import annotations

import copy
import dataclasses
import os
import pickle
from typing import Any

import numpy as np
from ml_collections import ConfigDict


def copied(value: Any) -> Any:
    """Copies the containers in an argument, so that later edits reach no copy of the env."""
    if type(value) in (list, tuple, set):
        return type(value)(map(copied, value))
    if type(value) is dict:
        return {key: copied(entry) for key, entry in value.items()}
    return copy.deepcopy(value) if isinstance(value, ConfigDict | np.ndarray) else value


@dataclasses.dataclass
class Origin:
    """What builds a copy of an env: a new one at the start of the same streams of episodes.

    Copies of an env that was never seeded draw seeds of their own.
    """

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    reseeded: bool = False
    """Whether the env has other seeds than its arguments give."""
    spare_in: int | None = None
    """The process that unpickled the env, until `forward` has handed it out."""


def rebuild(kind: type, arguments: bytes, seeds: list[int] | None, device: Any) -> Any:
    args, kwargs = pickle.loads(arguments)
    env = kind(*args, **kwargs)
    if seeds is not None:
        env._reseed_rows(seeds, range(len(seeds)))
    env._origin.spare_in = os.getpid()
    return env if device is None else env.to(device)
