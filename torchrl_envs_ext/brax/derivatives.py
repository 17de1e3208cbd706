"""The compiled derivative of a Brax step. No torch."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def is_float(leaf: Any) -> bool:
    return bool(jnp.issubdtype(leaf.dtype, jnp.floating))


def gate(open_: Any, tree: Any) -> Any:
    """Passes values on, and gradients only if open: a zero weight would not stop a NaN."""
    return jax.tree.map(
        lambda x: jnp.where(open_, x, jax.lax.stop_gradient(x)) if is_float(x) else x, tree
    )


class Derivatives:
    """Sees each row's state as one vector of `width` floats.

    Args:
        advance: Plays one step, as `Programs.advance` does.
        row_shapes: The shapes of one row's state.
    """

    def __init__(self, advance: Callable[..., Any], row_shapes: Any, float_dtype: Any) -> None:
        self._advance, self._float_dtype = advance, float_dtype
        self.width = sum(x.size for x in jax.tree.leaves(row_shapes) if is_float(x))
        self.flatten = jax.jit(self._flatten)
        self.pull_back = jax.jit(self._pull_back)

    def _flatten(self, rows: Any) -> Any:
        floats = filter(is_float, jax.tree.leaves(rows))
        columns = [x.reshape(len(x), math.prod(x.shape[1:])) for x in floats]
        return jnp.concatenate(columns, axis=1, dtype=self._float_dtype)

    def _pull_back(
        self, rows: Any, actions: Any, mask: Any, rules: Any, later: tuple[Any, dict[str, Any]]
    ) -> tuple[Any, Any]:
        """Returns the gradients of the state and actions, given those of the step's results.

        It plays the step again, so a graph need keep only each step's inputs.
        """

        def step(flat: Any, actions: Any) -> tuple[Any, dict[str, Any]]:
            after, packed = self._advance(_unflatten(flat, rows), actions, mask, rules, gated=True)
            return self._flatten(after), {name: packed[name] for name in later[1]}

        state, action = jax.vjp(step, self._flatten(rows), actions)[1](later)
        return state, action


def _unflatten(flat: Any, like: Any) -> Any:
    leaves, structure = jax.tree.flatten(like)
    start = 0
    for index, leaf in enumerate(leaves):
        if is_float(leaf):
            end = start + math.prod(leaf.shape[1:])
            leaves[index] = flat[:, start:end].reshape(leaf.shape).astype(leaf.dtype)
            start = end
    return jax.tree.unflatten(structure, leaves)
