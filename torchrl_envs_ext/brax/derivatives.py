"""The compiled derivative of a Brax step. No torch."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

if TYPE_CHECKING:
    from torchrl_envs_ext.brax.programs import Packed, Programs, RowState


def is_float(leaf: Any) -> bool:
    return bool(jnp.issubdtype(leaf.dtype, jnp.floating))


def gate(open_: Any, tree: Any) -> Any:
    """Passes values on, and gradients only if open: a zero weight would not stop a NaN."""
    return jax.tree.map(
        lambda x: jnp.where(open_, x, jax.lax.stop_gradient(x)) if is_float(x) else x, tree
    )


class Derivatives:
    """Sees each row's state as one vector of `width` floats."""

    def __init__(self, programs: Programs) -> None:
        self._programs = programs
        self.width = sum(x.size for x in jax.tree.leaves(programs.row_shapes) if is_float(x))
        self.flatten = jax.jit(self._flatten)
        self.pull_back = jax.jit(self._pull_back)

    def _flatten(self, rows: RowState) -> Any:
        floats = filter(is_float, jax.tree.leaves(rows))
        columns = [x.reshape(len(x), math.prod(x.shape[1:])) for x in floats]
        return jnp.concatenate(columns, axis=1, dtype=self._programs.float_dtype)

    def _pull_back(
        self, rows: RowState, actions: Any, mask: Any, rules: Any, later: tuple[Any, Packed]
    ) -> tuple[Any, Any]:
        """Returns the gradients of the state and actions, given those of the step's results.

        It plays the step again, so a graph need keep only each step's inputs.
        """

        def step(flat: Any, actions: Any) -> tuple[Any, Packed]:
            after, packed = self._programs.advance(
                _unflatten(flat, rows), actions, mask, rules, gated=True
            )
            return self._flatten(after), {name: packed[name] for name in later[1]}

        state, action = jax.vjp(step, self._flatten(rows), actions)[1](later)
        return state, action


def _unflatten(flat: Any, like: RowState) -> Any:
    leaves, structure = jax.tree.flatten(like)
    start = 0
    for index, leaf in enumerate(leaves):
        if is_float(leaf):
            end = start + math.prod(leaf.shape[1:])
            leaves[index] = flat[:, start:end].reshape(leaf.shape).astype(leaf.dtype)
            start = end
    return jax.tree.unflatten(structure, leaves)
