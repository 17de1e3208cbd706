"""Transforms that give players social preferences. docs/experiments.md has the formulas."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch
from tensordict import TensorDictBase
from torchrl.data import Composite, Unbounded
from torchrl.envs import Transform

from torchrl_envs_ext.meltingpot.keys import RAW_REWARD

__all__ = ["InequityAversion", "SharedReward", "SocialValueOrientation"]

SMOOTHED_REWARD = "smoothed_reward"
_OfGroup: TypeAlias = float | Sequence[float] | torch.Tensor
ByPlayer: TypeAlias = _OfGroup | Mapping[str, _OfGroup]
"""One number for all, one for each player of the only group, or either of those by group."""


def _numbers(name: str, value: Any, low: float, high: float) -> torch.Tensor:
    try:
        numbers = torch.as_tensor(value, dtype=torch.float64, device="cpu").detach().clone()
    except (TypeError, ValueError, RuntimeError):
        numbers = torch.tensor(math.nan)
    if numbers.ndim > 1 or not (numbers.isfinite() & (numbers >= low) & (numbers <= high)).all():
        bounds = "" if math.isinf(low) else f" from {low} to {high}"
        raise ValueError(f"{name} takes finite numbers{bounds}, got {value!r}.")
    return numbers


class _Parameter:
    def __init__(
        self, name: str, given: ByPlayer, low: float = -math.inf, high: float = math.inf
    ) -> None:
        self._name = name
        self._given = (
            {group: _numbers(name, value, low, high) for group, value in given.items()}
            if isinstance(given, Mapping)
            else _numbers(name, given, low, high)
        )

    def plain(self) -> tuple[str, Any]:
        if isinstance(self._given, Mapping):
            return self._name, {group: values.tolist() for group, values in self._given.items()}
        return self._name, self._given.tolist()

    def for_players(self, sizes: Mapping[str, int]) -> torch.Tensor:
        """Returns each player's value, group after group."""
        given = self._given
        if not isinstance(given, Mapping):
            given = dict.fromkeys(sizes, given) if len(sizes) == 1 or not given.ndim else {}
        if given.keys() != sizes.keys() or any(
            given[group].shape not in ((), (size,)) for group, size in sizes.items()
        ):
            raise ValueError(
                f"{self._name} must be one number, or hold one for each player. With several "
                f"groups, pass a dict by group. The groups and their sizes are {dict(sizes)}."
            )
        return torch.cat([given[group].expand(size) for group, size in sizes.items()])


class _Shaping(Transform):
    """Replaces each group's reward with a function of all the players' rewards.

    What it remembers travels in the TensorDict, so masks, collectors and their states need no help.

    Args:
        smoothing: If given, `_shape` gets the rewards smoothed with this gamma and lambda.
    """

    def __init__(
        self, parameters: Sequence[_Parameter], smoothing: tuple[float, float] | None = None
    ) -> None:
        super().__init__()
        self._per_player, self._smoothing = parameters, smoothing
        self._decay = None if smoothing is None else decay_of(*smoothing)

    def arguments(self) -> dict[str, Any]:
        """Returns plain values that build this transform again."""
        given = dict(parameter.plain() for parameter in self._per_player)
        return given | dict(
            zip(("gamma", "lmbda"), map(float, self._smoothing or ()), strict=False)
        )

    def _shape(self, own: torch.Tensor, smoothed: torch.Tensor, *values: Any) -> torch.Tensor:
        """Players are the last dimension. `values` are the parameters."""
        raise NotImplementedError

    def fit(self, sizes: Mapping[str, int]) -> None:
        """Works out each player's parameters, for groups of these sizes."""
        if sum(sizes.values()) < 2:
            raise ValueError(
                f"{type(self).__name__} needs two or more players, with rewards under "
                f'(group, "reward"). This env has {sum(sizes.values())}.'
            )
        self._values = [parameter.for_players(sizes) for parameter in self._per_player]

    def pay(self, own: torch.Tensor, earlier: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the shaped rewards and the smoothed ones. Players are the last dimension."""
        smoothed = own if self._decay is None else self._decay * earlier + own
        return self._shape(own, smoothed, *(values.to(own) for values in self._values)), smoothed

    @property
    def _added(self) -> tuple[str, ...]:
        return (RAW_REWARD,) if self._decay is None else (RAW_REWARD, SMOOTHED_REWARD)

    def transform_output_spec(self, output_spec: Composite) -> Composite:
        output_spec = super().transform_output_spec(output_spec)
        rewards, observations = (
            output_spec["full_reward_spec"],
            output_spec["full_observation_spec"],
        )
        self._specs = {
            key[0]: Unbounded(spec.shape, spec.device, spec.dtype)
            for key, spec in rewards.items(True, True)
            if key[1:] == ("reward",) and spec.shape[rewards.ndim + 1 :] == (1,)
        }
        self.fit({group: spec.shape[-2] for group, spec in self._specs.items()})
        for group, spec in self._specs.items():
            if self._decay is not None and (group, SMOOTHED_REWARD) in observations.keys(True):
                raise ValueError(
                    f"{type(self).__name__} would overwrite another transform's "
                    f"{SMOOTHED_REWARD!r}. Use one of them."
                )
            for name in self._added:
                observations[group, name] = spec.clone()
        return output_spec

    def _reset(self, _: TensorDictBase, fresh: TensorDictBase) -> TensorDictBase:
        for group, spec in group_specs(self).items():
            for name in self._added:
                fresh.set((group, name), spec.zero())
        return fresh

    def _step(self, before: TensorDictBase, after: TensorDictBase) -> TensorDictBase:
        specs = group_specs(self)
        paid = [after.get((group, "reward")) for group in specs]
        own, earlier = torch.cat(paid, -2)[..., 0], None
        if self._decay is not None:
            by_group = [before.get((group, SMOOTHED_REWARD), None) for group in specs]
            if any(each is None for each in by_group):
                raise KeyError(
                    f"{type(self).__name__} needs (group, {SMOOTHED_REWARD!r}) in the input of a "
                    "step. Step from what reset() or step_mdp() returned."
                )
            earlier = torch.cat(by_group, -2)[..., 0]
        shaped, smoothed = self.pay(own, earlier)
        start = 0
        for group, reward in zip(specs, paid, strict=True):
            players = slice(start, start := start + reward.shape[-2])
            if after.get((group, RAW_REWARD), None) is None:  # Else an earlier transform has it.
                after.set((group, RAW_REWARD), reward)
            after.set((group, "reward"), shaped[..., players, None].contiguous())
            if self._decay is not None:
                after.set((group, SMOOTHED_REWARD), smoothed[..., players, None].contiguous())
        return after

    def forward(self, tensordict: TensorDictBase) -> TensorDictBase:
        raise RuntimeError(
            f"{type(self).__name__} shapes rewards as they come. Append it to the env, not to a "
            "replay buffer."
        )


def group_specs(transform: Any) -> dict[str, Unbounded]:
    """Returns the `_specs` that a transform's `transform_output_spec` keeps."""
    if "_specs" not in vars(transform):
        transform.container.output_spec  # noqa: B018  (TorchRL works the specs out on demand.)
    return transform._specs


def checked_shaping(given: Any) -> _Shaping:
    if not isinstance(given, _Shaping):
        raise TypeError(
            "shaping must be an InequityAversion(), a SocialValueOrientation() or a "
            f"SharedReward(), got {given!r}."
        )
    return given


def decay_of(gamma: float, lmbda: float) -> float:
    factors = _numbers("gamma", gamma, 0, 1), _numbers("lmbda", lmbda, 0, 1)
    if any(factor.ndim for factor in factors):
        raise ValueError("gamma and lmbda are one number each, for all players.")
    return float(factors[0] * factors[1])


class InequityAversion(_Shaping):
    """Charges players for being behind others, and for being ahead (Hughes et al. 2018).

    Args:
        alpha: The weight of envy: of how far the others' smoothed rewards exceed one's own.
        beta: The weight of guilt: of how far they fall short.
        gamma: The learner's discount.
        lmbda: Smoothed rewards decay by `gamma * lmbda` a step. 0 turns smoothing off.
    """

    def __init__(
        self,
        alpha: ByPlayer = 5.0,
        beta: ByPlayer = 0.05,
        *,
        gamma: float = 0.99,
        lmbda: float = 0.975,
    ) -> None:
        super().__init__([_Parameter("alpha", alpha), _Parameter("beta", beta)], (gamma, lmbda))

    def _shape(self, own: torch.Tensor, smoothed: torch.Tensor, *values: Any) -> torch.Tensor:
        alpha, beta = values
        lead = smoothed[..., :, None] - smoothed[..., None, :]
        envy, guilt = (-lead).clamp_min(0).sum(-1), lead.clamp_min(0).sum(-1)
        return own - (alpha * envy + beta * guilt) / (own.shape[-1] - 1)


class SocialValueOrientation(_Shaping):
    """Charges players for straying from the split that they like best (McKee et al. 2020).

    Args:
        angle: That split, in degrees: 0 is all for oneself, 45 is even, 90 is all for the others.
        weight: The charge for each radian between it and the split of the smoothed rewards.
        gamma: The learner's discount.
        lmbda: Smoothed rewards decay by `gamma * lmbda` a step. 0 turns smoothing off.
    """

    def __init__(
        self,
        angle: ByPlayer = 45.0,
        weight: ByPlayer = 0.2,
        *,
        gamma: float = 0.99,
        lmbda: float = 0.975,
    ) -> None:
        super().__init__(
            [_Parameter("angle", angle, -180, 180), _Parameter("weight", weight)],
            (gamma, lmbda),
        )

    def _shape(self, own: torch.Tensor, smoothed: torch.Tensor, *values: Any) -> torch.Tensor:
        angle, weight = values
        others = (smoothed.sum(-1, keepdim=True) - smoothed) / (own.shape[-1] - 1)
        apart = (torch.atan2(others, smoothed) - angle.deg2rad()).abs()
        return own - weight * torch.minimum(apart, 2 * math.pi - apart)


class SharedReward(_Shaping):
    """Pays each player the mean of all the players' rewards.

    Args:
        share: How much of a player's reward is that mean. The rest is its own.
    """

    def __init__(self, share: ByPlayer = 1.0) -> None:
        super().__init__([_Parameter("share", share, 0, 1)])

    def _shape(self, own: torch.Tensor, smoothed: torch.Tensor, *values: Any) -> torch.Tensor:
        return torch.lerp(own, own.mean(-1, keepdim=True), values[0])
