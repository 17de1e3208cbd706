"""Translates Gym and Gymnasium spaces, which it tells apart by their attributes alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from torchrl_envs_ext import _keys
from torchrl_envs_ext.protocol import Arrays, Field, Key

Path = tuple[Any, ...]
"""The indices that lead to an entry of a space or of a sample."""


def is_declared(space: Any) -> bool:
    """Tells a real space from none, and from the empty Dict that DI-drive's envs hold."""
    return space is not None and len(getattr(space, "spaces", [space])) > 0


def _children(nest: Any) -> list[tuple[str, Any, Any]] | None:
    """Returns the name, index and value of each part; None for a leaf."""
    parts = getattr(nest, "spaces", nest)
    if isinstance(parts, Mapping):
        return list(zip(_keys.usable_names(parts), parts, parts.values(), strict=True))
    return None if parts is nest else [(str(i), i, part) for i, part in enumerate(parts)]


def leaves(nest: Any, key: Key = (), path: Path = ()) -> Iterator[tuple[Key, Path, Any]]:
    """Yields the leaves of a space or of a sample, each with its key and its path."""
    children = _children(nest)
    if children is None:
        yield key, path, nest
    for name, index, child in children or ():
        yield from leaves(child, (*key, name), (*path, index))


def observation_field(leaf: Any, path: Path) -> Field:
    """Returns the field of a space or a sample, with the axes as the env has them."""
    if isinstance(leaf, str) or hasattr(leaf, "max_length"):
        return Field((), object)
    if hasattr(leaf, "low"):
        with np.errstate(over="ignore"):
            low, high = (np.asarray(bound, np.float32) for bound in (leaf.low, leaf.high))
        if np.isinf(low).all() and np.isinf(high).all():
            return Field(leaf.shape, np.float32)
        return Field(leaf.shape, np.float32, low, high)
    if hasattr(leaf, "n") or hasattr(leaf, "nvec"):
        return Field(leaf.shape, np.float32)
    try:
        sample = np.asarray(leaf)
    except ValueError:
        sample = np.asarray(None)
    if sample.dtype.kind not in "biuf":
        raise TypeError(
            f"The observation {label(path)} is not a fixed array of numbers, but {type(leaf)}. "
            "Pass an observation_space= that leaves it out."
        )
    return Field(sample.shape, np.float32)


def label(path: Path) -> str:
    return "".join(f"[{index!r}]" for index in path) or "itself"


def action_fields(space: Any) -> dict[Key, Field]:
    return {key: _action_field(leaf) for key, _, leaf in leaves(space, ("action",))}


def _action_field(space: Any) -> Field:
    start = getattr(space, "start", 0)
    if hasattr(space, "low"):
        dtype = np.float32 if np.dtype(space.dtype).kind == "f" else np.int64
        return Field(space.shape, dtype, space.low, space.high)
    if hasattr(space, "nvec"):
        return Field(space.shape, np.int64, start, start + space.nvec - 1)
    if hasattr(space, "n"):  # Discrete, or MultiBinary.
        return Field(space.shape, np.int64, choices=2 if space.shape else int(space.n))
    raise TypeError(f"The action space {space!r} is not supported: use Box, Discrete or Dict.")


def load_action(space: Any, actions: Arrays, key: Key = ("action",)) -> Any:
    """Returns a copy of the action, in the form and the dtypes of `space`."""
    if (children := _children(space)) is not None:
        parts = {i: load_action(child, actions, (*key, name)) for name, i, child in children}
        return parts if isinstance(space.spaces, Mapping) else tuple(parts.values())
    value = np.array(actions[key], space.dtype)
    # CARLA's controls refuse NumPy's scalars.
    return value if value.shape else value.item() + int(getattr(space, "start", 0))
