"""The compiled functions that start and advance a batch of Brax episodes. No torch."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from torchrl_envs_ext.brax.derivatives import Derivatives, gate
from torchrl_envs_ext.protocol import Field, Key

Packed = dict[str, Any]
"""One flat array for each dtype: the entries of that dtype, in the order of their keys."""


class RowState(NamedTuple):
    """An episode in progress. Outside `vmap`, each leaf has the batch first."""

    state: Any
    frames: Any
    reward: Any
    total: Any
    weight: Any
    """The discount on the next reward."""
    terminated: Any
    truncated: Any
    stepped: Any


class Programs:
    """Compiles each function once for a batch size, whichever envs share it.

    Masks, the time limit and the discount are arguments, so they cause no compiling.
    """

    def __init__(self, env: Any, frame_skip: int) -> None:
        self.env, self._frame_skip = env, frame_skip
        start = jax.jit(self._start)  # So that the shapes and `draw` share one trace.
        self.row_shapes = jax.eval_shape(start, np.uint32(0))
        shapes = _entries(self.row_shapes._replace(terminated=np.False_, truncated=np.False_))
        self.fields = {key: Field(leaf.shape, leaf.dtype) for key, leaf in shapes.items()}
        self.float_dtype = shapes["reward",].dtype
        self.draw = jax.jit(jax.vmap(start))
        self.restart = jax.jit(self._restart)
        self.step = jax.jit(self.advance)
        self.derivatives = Derivatives(self.advance, self.row_shapes, self.float_dtype)

    def _start(self, seed: Any) -> RowState:
        state = self.env.reset(jax.random.PRNGKey(seed))
        zero, no = jnp.zeros(()), jnp.zeros((), bool)
        state = jax.tree.map(_firm, state.replace(reward=zero, done=zero))
        return RowState(state, jnp.zeros((), jnp.int32), zero, zero, zero + 1, no, no, no)

    def _restart(self, rows: RowState, starts: RowState, mask: Any) -> tuple[RowState, Packed]:
        rows = jax.vmap(_choose)(mask, starts, rows)
        return rows, self._pack(rows)

    def advance(
        self, rows: RowState, actions: Any, mask: Any, rules: Any, gated: bool = False
    ) -> tuple[RowState, Packed]:
        """The step, uncompiled. If `gated`, frames that are thrown away pass no gradient."""
        step_row = functools.partial(self._step_row, rules=rules, gated=gated)
        rows = jax.vmap(step_row)(rows, actions.reshape(len(mask), -1), mask)
        return rows, self._pack(rows)

    def _step_row(
        self, row: RowState, action: Any, active: Any, rules: Any, gated: bool
    ) -> RowState:
        limit, discount = rules

        def frame(row: RowState, _: None = None) -> tuple[RowState, None]:
            plays = active & ~(row.terminated | row.truncated)
            # Brax envs update `metrics` and `info` in place: hand them new dicts.
            given = jax.tree.map(lambda leaf: leaf, row.state), action
            state = self.env.step(*(gate(plays, given) if gated else given))
            paid, done = (
                jnp.reshape(value, ()).astype(self.float_dtype)
                for value in (state.reward, state.done)
            )
            after = row._replace(
                state=_conform(state.replace(reward=paid, done=done), row.state),
                frames=row.frames + 1,
                reward=row.reward + paid,
                terminated=done != 0,
                truncated=row.frames + 1 >= limit,
            )
            return _choose(plays, after, row), None

        row = row._replace(reward=jnp.zeros_like(row.reward), stepped=active)
        if self._frame_skip == 1:
            row, _ = frame(row)
        else:
            row, _ = jax.lax.scan(frame, row, length=self._frame_skip)
        return row._replace(
            total=row.total + row.weight * row.reward,
            weight=jnp.where(active, row.weight * discount, row.weight),
        )

    def _pack(self, rows: RowState) -> Packed:
        """Gathers the outputs, since crossing to torch costs by the array, not by the byte."""
        entries = _entries(rows)
        parts: dict[str, list[Any]] = {}
        for key, field in self.fields.items():
            parts.setdefault(field.dtype.name, []).append(entries[key].reshape(-1))
        return {name: jnp.concatenate(arrays) for name, arrays in parts.items()}


def _entries(row: RowState) -> dict[Key, Any]:
    """Returns what torch gets to see, under its TensorDict keys."""
    shown = {
        "observation": row.state.obs,
        "metrics": row.state.metrics,
        "info": row.state.info,
        "episode_return": row.total,
        "stepped": row.stepped,
        "reward": row.reward,
        "done": row.terminated | row.truncated,
        "terminated": row.terminated,
        "truncated": row.truncated,
    }
    return {
        tuple(jax.tree_util.keystr((part,), simple=True) for part in path): leaf
        for path, leaf in jax.tree.leaves_with_path(shown)
        if not is_key(leaf) and leaf.size
    }


def is_key(leaf: Any) -> bool:
    return bool(jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key))


def _firm(leaf: Any) -> Any:
    """Fixes a weak dtype, whose change after a step would compile the step again."""
    leaf = jnp.asarray(leaf)
    return leaf if is_key(leaf) else leaf.astype(leaf.dtype)


def _choose(condition: Any, yes: RowState, no: RowState) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)


def _conform(new: Any, old: Any) -> Any:
    """Gives a stepped state the dtypes that `reset` gave it, if that loses nothing."""
    fix = "The Brax env's reset() and step() must return the same entries, shapes and dtypes"
    names = [
        {jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(state)}
        for state in (new, old)
    ]
    if odd := names[0] ^ names[1]:
        raise TypeError(f"{fix}; only one has {', '.join(sorted(odd))}.")

    def cast(path: Any, after: Any, before: Any) -> Any:
        if is_key(before):
            return after
        after = jnp.asarray(after)
        lossy = jnp.issubdtype(after.dtype, jnp.floating) > jnp.issubdtype(
            before.dtype, jnp.floating
        )
        if lossy or after.shape != before.shape:
            raise TypeError(
                f"{fix}; {jax.tree_util.keystr(path)} goes from {before.dtype} {before.shape} "
                f"to {after.dtype} {after.shape}."
            )
        return after.astype(before.dtype)

    return jax.tree.map_with_path(cast, new, old)
