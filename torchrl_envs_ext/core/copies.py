"""Pickles an env as the arguments that built it, with its seed and device."""

from __future__ import annotations

import copy
import dataclasses
import os
import pickle
from typing import Any

import cloudpickle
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
    seeding: tuple[int, bool] | None = None
    """The last `(seed, static_seed)` given after construction."""
    spare_in: int | None = None
    """The process that unpickled the env, until `forward` has handed it out."""

    def reduce(self, kind: type, device: Any) -> tuple[Any, ...]:
        arguments = cloudpickle.dumps((self.args, self.kwargs))
        return _rebuild, (kind, arguments, self.seeding, device)


def _rebuild(kind: type, arguments: bytes, seeding: tuple[int, bool] | None, device: Any) -> Any:
    args, kwargs = pickle.loads(arguments)
    env = kind(*args, **kwargs)
    if seeding is not None:
        env._restart_streams(*seeding)
    env._origin.spare_in = os.getpid()
    return env if device is None else env.to(device)
