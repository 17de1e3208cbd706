"""Puts Brax's steps into torch's graph.

The graph passes through the TensorDict's "state", and not through the env, so that
`detach()` on the data cuts it.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase

from torchrl_envs_ext.brax.bridge import to_jax
from torchrl_envs_ext.brax.programs import Packed
from torchrl_envs_ext.brax.rows import BraxRows, Transition

STATE = "state"


class _Step(torch.autograd.Function):
    """Hands on a step's results, as depending on its state and action."""

    @staticmethod
    def forward(
        ctx: Any,
        state: torch.Tensor,
        action: torch.Tensor,
        pull_back: Any,
        results: list[torch.Tensor],
    ) -> tuple[torch.Tensor, ...]:
        ctx.pull_back = pull_back
        ctx.inputs = [(given.shape, given.device, given.dtype) for given in (state, action)]
        return tuple(results)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *later: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        pairs = zip(ctx.pull_back(*later), ctx.inputs, strict=True)
        return *(x.reshape(shape).to(*where) for x, (shape, *where) in pairs), None, None


class Graph:
    """Shows the state of a batch, and links each step to the one before."""

    def __init__(self, batch: BraxRows, shape: torch.Size) -> None:
        self._rows, self._derivatives = batch, batch.programs.derivatives
        self._shape = (*shape, self._derivatives.width)
        self._last_step: TensorDict | None = None

    def state(self) -> torch.Tensor:
        """Returns the present state, with no history."""
        return torch.from_dlpack(self._derivatives.flatten(self._rows.states)).view(self._shape)

    def read(self, tensordict: TensorDictBase, used: np.ndarray) -> torch.Tensor:
        """Returns the TensorDict's state, if it is the present one in the rows that are used."""
        given = tensordict.get(STATE, None)
        if given is None:
            raise KeyError(
                f"With requires_grad=True, gradients pass through {STATE!r}, which is missing. "
                "Step from the data that reset(), step_mdp() or observe() returned."
            )
        own = self.state()
        if given.shape == own.shape:
            same = torch.isclose(given.detach().to(own), own, 0, 0, equal_nan=True)
            if same.all(-1).reshape(-1).numpy(force=True)[used].all():
                return given
        raise ValueError(
            f"{STATE!r} is not the env's present state, and cannot set it. Step from the latest "
            "data. To go back, call reset(seed=) or load_state_dict() and observe()."
        )

    def link(
        self, state: torch.Tensor, action: torch.Tensor, step: Transition, packed: Packed
    ) -> tuple[Packed, torch.Tensor]:
        """Returns the outputs and the state after a step, as tensors with their history."""
        derivatives, rules = self._derivatives, self._rows.rules
        outputs = {name: torch.from_dlpack(array) for name, array in packed.items()}
        floats = {name: x for name, x in outputs.items() if x.is_floating_point()}
        names = list(floats)

        def pull_back(after: torch.Tensor, *shown: torch.Tensor) -> list[torch.Tensor]:
            later = (
                to_jax(after.reshape(len(step.moving), -1)),
                dict(zip(names, map(to_jax, shown), strict=True)),
            )
            try:
                earlier = derivatives.pull_back(step.rows, step.actions, step.moving, rules, later)
            except (ValueError, NotImplementedError) as error:
                raise RuntimeError(
                    "JAX has no gradient for this env's step. The mjx backend's solver is one "
                    f"cause: choose another backend. {error}"
                ) from error
            before, acted = map(torch.from_dlpack, earlier)
            restarted = torch.from_numpy(step.restarted).to(before.device)
            return [before.masked_fill(restarted[:, None], 0), acted]

        after, *linked = _Step.apply(state, action, pull_back, [self.state(), *floats.values()])
        return {**outputs, **dict(zip(names, linked, strict=True))}, after

    def remember(self, data: TensorDict | None) -> None:
        self._last_step = None if data is None else data.copy()

    def keep_history(self, data: TensorDict, rows: np.ndarray) -> None:
        """Gives rows that a reset left as they were the history that their last step had."""
        if self._last_step is None or not rows.any():
            return
        kept = torch.from_numpy(rows).view(data.batch_size)
        for key, new in list(data.items(True, True)):
            if (old := self._last_step.get(key)).requires_grad:
                where = kept.to(new.device).view(*kept.shape, *[1] * (new.ndim - kept.ndim))
                data.set(key, torch.where(where, old.to(new.device), new))
