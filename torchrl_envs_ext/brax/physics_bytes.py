"""Turns the physics of a batch into bytes, and back. No torch."""

from __future__ import annotations

import hashlib
from typing import Any

import jax
import numpy as np

from torchrl_envs_ext.brax.programs import RowState, is_key


def _raw(leaf: Any) -> Any:
    return jax.random.key_data(leaf) if is_key(leaf) else leaf


def layout_digest(row_shapes: RowState) -> str:
    """Names the order, shapes and dtypes of a row's arrays."""
    layout = [(leaf.shape, str(leaf.dtype)) for leaf in jax.tree.leaves(row_shapes)]
    return hashlib.sha256(repr(layout).encode()).hexdigest()[:16]


def to_bytes(rows: RowState | None) -> bytes:
    return b"".join(np.asarray(_raw(leaf)).tobytes() for leaf in jax.tree.leaves(rows))


def from_bytes(block: bytes, like: RowState, device: Any) -> Any:
    """Returns the rows that `to_bytes` was given, if they had the layout of `like`."""
    leaves, structure = jax.tree.flatten(like)
    start = 0
    for index, leaf in enumerate(leaves):
        raw = _raw(leaf)
        array = np.frombuffer(block, raw.dtype, raw.size, start).reshape(raw.shape)
        start += array.nbytes
        leaves[index] = jax.device_put(array.copy(), device)
        if is_key(leaf):
            leaves[index] = jax.random.wrap_key_data(leaves[index], impl=jax.random.key_impl(leaf))
    return jax.tree.unflatten(structure, leaves)
