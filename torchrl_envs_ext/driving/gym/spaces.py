"""Translates Gym and Gymnasium spaces, which it tells apart by their attributes alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from torchrl_envs_ext.protocol import Arrays, Field, Key

_RESERVED = frozenset(
    {"action", "reward", "done", "terminated", "truncated", "next", "outcome", "episode_return"}
)


def is_declared(space: Any) -> bool:
    """Tells a real space from none, and from the empty Dict that DI-drive's envs hold."""
    return space is not None and len(getattr(space, "spaces", [space])) > 0


def _leaves(nest: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yields the leaves of a space or of a sample, each with the indices that lead to it."""
    children = getattr(nest, "spaces", nest)
    if isinstance(children, Mapping):
        for name, child in children.items():
            yield from _leaves(child, (*path, name))
    elif children is not nest:
        for index, child in enumerate(children):
            yield from _leaves(child, (*path, index))
    else:
        yield path, nest


def _channels_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and not (shape[0] < shape[2] and shape[0] <= shape[1])


def _describe(leaf: Any, path: tuple[Any, ...]) -> Field:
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
            f"The observation {_name(path)} is not a fixed array of numbers, but {type(leaf)}. "
            "Pass an observation_space= that leaves it out."
        )
    return Field(sample.shape, np.float32)


def _name(path: tuple[Any, ...]) -> str:
    return "".join(f"[{index!r}]" for index in path) or "itself"


class Observations:
    """Stores an env's observations as float32, with images channels-first.

    Args:
        description: The observation space, or one observation.
    """

    def __init__(self, description: Any) -> None:
        self.fields: dict[Key, Field] = {}
        self._sources: dict[Key, tuple[tuple[Any, ...], tuple[int, ...]]] = {}
        for path, leaf in _leaves(description):
            key = tuple(map(str, path))
            if not (path and isinstance(path[0], str)) or key[0] in _RESERVED:
                key = ("observation", *key)
            field = _describe(leaf, path)
            self._sources[key] = path, field.shape
            if _channels_last(field.shape):
                bounds = (b if b is None else np.moveaxis(b, 2, 0) for b in (field.low, field.high))
                field = Field((field.shape[2], *field.shape[:2]), np.float32, *bounds)
            self.fields[key] = field

    def store(self, observation: Any, out: Arrays) -> None:
        for key, (path, shape) in self._sources.items():
            value = observation
            try:
                for index in path:
                    value = value[index]
            except (KeyError, IndexError, TypeError):
                raise ValueError(f"The env's observation has no entry {_name(path)}.") from None
            value = np.asarray(value, out[key].dtype)
            if value.shape != shape and not value.size == out[key].size == 1:
                raise ValueError(
                    f"The observation {_name(path)} has shape {value.shape}, but {shape} was "
                    "expected. Pass an observation_space= that fits it, or leaves it out."
                )
            value = value.reshape(shape)
            out[key][...] = np.moveaxis(value, 2, 0) if _channels_last(shape) else value


def action_fields(space: Any) -> dict[Key, Field]:
    return {("action", *map(str, path)): _action_field(leaf) for path, leaf in _leaves(space)}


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
    children = getattr(space, "spaces", None)
    if isinstance(children, Mapping):
        return {k: load_action(child, actions, (*key, str(k))) for k, child in children.items()}
    if children is not None:
        return tuple(load_action(c, actions, (*key, str(i))) for i, c in enumerate(children))
    value = np.array(actions[key], space.dtype)
    if value.shape:
        return value
    return value.item() + int(
        getattr(space, "start", 0)
    )  # CARLA's controls refuse NumPy's scalars.
