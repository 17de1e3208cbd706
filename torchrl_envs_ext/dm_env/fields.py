"""Flattens dm_env's nested specs into fields, and moves values in and out of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from dm_env import specs

from torchrl_envs_ext import _keys
from torchrl_envs_ext.protocol import Field, Key

# Torch has no arithmetic on these, so they travel as the nearest type that has.
_WIDER = {
    np.dtype(np.uint16): np.int32,
    np.dtype(np.uint32): np.int64,
    np.dtype(np.uint64): np.int64,
    np.dtype(np.longdouble): np.float64,
}
_INT64_MAX = np.iinfo(np.int64).max


def children(nest: Any) -> list[tuple[str, Any, Any]]:
    """Returns the name, index and value of each entry of a mapping, tuple or list."""
    if isinstance(nest, Mapping):
        return list(zip(_keys.usable_names(nest), nest, nest.values(), strict=True))
    if isinstance(nest, tuple | list):
        names = _keys.usable_names(getattr(nest, "_fields", None) or range(len(nest)))
        return [(name, i, nest[i]) for i, name in enumerate(names)]
    raise TypeError(
        f"Expected a dm_env spec, or mappings, tuples and lists of them; got {type(nest)}."
    )


def leaves(
    nest: Any, key: Key = (), path: tuple[Any, ...] = ()
) -> Iterator[tuple[Key, tuple[Any, ...], specs.Array]]:
    """Yields each spec with its key and the indices that lead to it."""
    if isinstance(nest, specs.Array):
        yield key, path, nest
    else:
        for name, index, child in children(nest):
            yield from leaves(child, (*key, name), (*path, index))


def rebuild(nest: Any, key: Key, leaf: Callable[[Key, specs.Array], Any]) -> Any:
    """Returns a structure like `nest` that holds `leaf(key, spec)` for each spec."""
    if isinstance(nest, specs.Array):
        return leaf(key, nest)
    built = {i: rebuild(child, (*key, name), leaf) for name, i, child in children(nest)}
    if isinstance(nest, Mapping):
        return built
    return getattr(nest, "_make", type(nest))(built.values())


def to_field(spec: specs.Array) -> Field:
    dtype, shape = np.dtype(spec.dtype).newbyteorder("="), tuple(spec.shape)
    if dtype.kind in "OSUVT":
        return Field(shape, object)
    if dtype.kind in "mM":
        return Field(shape, np.int64)
    if dtype.kind == "c":
        return Field((*shape, 2), np.float32 if dtype == np.complex64 else np.float64)
    stored = np.dtype(_WIDER.get(dtype, dtype))
    if isinstance(spec, specs.DiscreteArray):
        return Field((), stored, choices=int(spec.num_values))
    if isinstance(spec, specs.BoundedArray):
        low, high = spec.minimum, spec.maximum
        if dtype == np.uint64:
            high = np.minimum(high, np.uint64(_INT64_MAX))
        if not (np.isneginf(low).all() and np.isposinf(high).all()):
            return Field(shape, stored, low, high)
    return Field(shape, stored)


def to_action_field(spec: specs.Array) -> Field:
    """Like `to_field`, but a widened integer keeps its own range, so that none wraps round."""
    field = to_field(spec)
    if spec.dtype.kind == "u" and spec.dtype.itemsize > 1 and type(spec) is specs.Array:
        return Field(field.shape, field.dtype, 0, min(np.iinfo(spec.dtype).max, _INT64_MAX))
    return field


def store(value: Any, spec: specs.Array, out: np.ndarray, key: Key) -> None:
    """Copies a simulator's value into its field's array."""
    value = np.asarray(value, object if out.dtype.hasobject else None)
    if value.shape != spec.shape and np.squeeze(value).shape != tuple(
        size for size in spec.shape if size != 1
    ):
        raise ValueError(f"{key} has shape {value.shape}, but its spec says {spec.shape}.")
    if spec.dtype.kind == "c":
        value = np.stack([value.real, value.imag], axis=-1)
    elif spec.dtype.char in "LQ" and (value > _INT64_MAX).any():
        raise OverflowError(f"{key} holds a uint64 value that does not fit torch's int64.")
    np.copyto(out, value.reshape(out.shape), casting="unsafe")


def load(array: np.ndarray, spec: specs.Array) -> np.ndarray:
    """Returns a copy of a field's array in the simulator's own dtype."""
    if spec.dtype.kind == "c":
        array = array[..., 0] + 1j * array[..., 1]
    return np.array(array, spec.dtype)
