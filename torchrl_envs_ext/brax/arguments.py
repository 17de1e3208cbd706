"""Checks the arguments of a Brax env, before anything is compiled."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Sequence

import numpy as np
import torch

from torchrl_envs_ext import _checks
from torchrl_envs_ext.core import base

_MOST_FRAME_SKIP = 10_000
_TORCHRL_CLEARING_PERIOD = 20


def batch_shape(
    num_envs: int | None, batch_size: Sequence[int] | None, num_workers: int | None
) -> torch.Size:
    """Returns the shape that `num_envs` or `batch_size` gives; if both do, they must agree.

    Several workers add a first side, as in TorchRL's wrapper, and are rows like any others.
    """
    shape = list(base.batch_shape(num_envs, None))
    if batch_size is not None:
        if not isinstance(batch_size, Iterable):
            raise ValueError(f"batch_size must be a shape, such as [8], got {batch_size!r}.")
        sides = [_checks.integer("Each side of batch_size", side, minimum=1) for side in batch_size]
        if shape and sides != shape:
            raise ValueError(f"batch_size={sides} and num_envs={num_envs} differ. Pass only one.")
        shape = sides
    if num_workers is not None and _checks.integer("num_workers", num_workers, minimum=0) > 1:
        if num_envs is not None:
            raise ValueError("Brax runs its batch in JAX, with no workers. Pass num_envs alone.")
        shape.insert(0, num_workers)
    _checks.integer("The number of rows", math.prod(shape), minimum=1, maximum=base.MOST_ENVS)
    return torch.Size(shape)


def frame_skip(value: object) -> int:
    """A compiled step plays every frame, even past an episode's end, and cannot be stopped."""
    return _checks.integer("frame_skip", value, minimum=1, maximum=_MOST_FRAME_SKIP)


def time_limit(episode_length: int | None, max_steps: int | None) -> int:
    limit = 2**31 - 1
    for name, value in (("episode_length", episode_length), ("max_steps", max_steps)):
        if value is not None:
            limit = _checks.integer(name, value, minimum=1)
    return limit


def discount(value: object) -> float:
    if not (isinstance(value, numbers.Real) and 0 <= float(value) <= 1):
        raise ValueError(f"discount must be a number from 0 to 1, got {value!r}.")
    return float(value)


def clearing_period(value: object) -> int:
    """Returns the steps between two clearings of JAX's caches; 0 for never."""
    if value is None or isinstance(value, bool | np.bool_):
        return _TORCHRL_CLEARING_PERIOD if value else 0
    return _checks.integer("cache_clear_frequency", value, minimum=0)


def check_no_pixels(from_pixels: object, pixels_only: object) -> None:
    """Lets these arguments of TorchRL's wrapper pass only if they ask for nothing."""
    for name, value in (("from_pixels", from_pixels), ("pixels_only", pixels_only)):
        if _checks.flag(name, value):
            raise ValueError(f"{name}=True is not supported. For pictures, call env.render().")
