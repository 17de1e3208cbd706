"""Pickles an env as the arguments that built it, with its seed and device."""

from __future__ import annotations

import copy
import os
import pickle
from typing import Any, Self

import cloudpickle
import numpy as np
from ml_collections import ConfigDict


def _snapshot(value: Any) -> Any:
    """Copies the containers in an argument, so that later edits reach no copy of the env."""
    if type(value) in (list, tuple, set):
        return type(value)(map(_snapshot, value))
    if type(value) is dict:
        return {key: _snapshot(entry) for key, entry in value.items()}
    return copy.deepcopy(value) if isinstance(value, ConfigDict | np.ndarray) else value


def _rebuild(kind: type, arguments: bytes, seeding: tuple[int, bool] | None, device: Any) -> Any:
    args, kwargs = pickle.loads(arguments)
    env = kind(*args, **kwargs)
    if seeding is not None:
        env._restart_streams(*seeding)
    env._spare_in = os.getpid()
    return env if device is None else env.to(device)


class PicklesAsRecipe:
    """A copy is a new env at the start of the same streams of episodes.

    Copies of an env that was never seeded draw seeds of their own.
    """

    _seeding: tuple[int, bool] | None = None
    """The last `(seed, static_seed)` given after construction."""
    _spare_in: int | None = None
    """The process that unpickled this env, until `forward` has handed it out."""
    device: Any

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        env = super().__new__(cls)
        env.__dict__["_arguments"] = _snapshot((args, kwargs))
        return env

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        arguments = cloudpickle.dumps(self.__dict__["_arguments"])
        return _rebuild, (type(self), arguments, self._seeding, self.device)
