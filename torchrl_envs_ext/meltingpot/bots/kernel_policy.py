"""Plays a `PlayerPolicy` on the engine's kernel, if it does nothing but sample its network."""

from __future__ import annotations

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from torchrl_envs_ext.meltingpot.bots.base import Memory
from torchrl_envs_ext.meltingpot.bots.kernel_network import KernelNetwork, NetworkWeights
from torchrl_envs_ext.meltingpot.bots.observations import BotObservations, BotSlot, places_of
from torchrl_envs_ext.meltingpot.bots.policy_runner import PolicyRunner
from torchrl_envs_ext.meltingpot.bots.policy_traits import PolicyTraits
from torchrl_envs_ext.policies.network import PlayerNetwork
from torchrl_envs_ext.policies.policy import PlayerPolicy
from torchrl_envs_ext.protocol import Failures

_SETTINGS = (
    "in_keys",
    "out_keys",
    "distribution_class",
    "distribution_kwargs",
    "generator",
    "num_samples",
)


def is_plain(policy: Any) -> bool:
    """Returns whether it is a `PlayerPolicy` in float32, with nothing changed but its weights."""
    if type(policy) is not PlayerPolicy:
        return False
    network = getattr(policy.module[0], "module", None)
    if type(network) is not PlayerNetwork or network.is_custom:
        return False
    with torch.device("meta"):  # Draws no random weights.
        built = PlayerNetwork._from_config(network.config, network.tile_renderer).float()
    return _anatomy(policy) == _anatomy(PlayerPolicy(built, group=policy.group))


def _anatomy(policy: PlayerPolicy) -> list[Any]:
    """Returns what decides how a policy computes, but for the values of its weights."""
    return [
        (
            name,
            type(part),
            part.extra_repr(),
            [(key, type(p), p.dtype, p.shape) for key, p in part.named_parameters(recurse=False)],
            [*part._forward_pre_hooks, *part._forward_hooks],
            [key for key, value in vars(part).items() if callable(value)],
            [getattr(part, key, None) for key in _SETTINGS],
        )
        for name, part in policy.named_modules()
    ]


def weights_of(name: str, policy: PlayerPolicy) -> NetworkWeights:
    """Copies the weights of a policy that `is_plain`, from any device."""
    arrays = {key: p.numpy(force=True).copy() for key, p in policy.network.named_parameters()}
    if broken := [key for key, array in arrays.items() if not np.isfinite(array).all()]:
        raise ValueError(
            f"The policy {name!r} has weights that are infinite or NaN, in {broken[0]}. Its "
            "training diverged: take an earlier checkpoint."
        )
    return NetworkWeights(copy.deepcopy(policy.network.config), arrays)


class KernelPolicyRunner(PolicyRunner):
    def __init__(
        self, traits: PolicyTraits, weights: NetworkWeights, observations: BotObservations
    ) -> None:
        super().__init__(traits, observations)
        self._weights, config = weights, weights.config
        shape = *observations.rewards.shape, 2, config["hidden"]
        self._memory = np.zeros(shape, np.float32) if config.get("memory") else None

    @functools.cached_property
    def _network(self) -> KernelNetwork:
        return KernelNetwork(self._weights, self.observations)

    def start(self, slot: BotSlot) -> None:
        super().start(slot)
        if self._memory is not None:
            self._memory[slot.row] = 0

    def act(self, slots: Sequence[BotSlot], actions: np.ndarray) -> Failures:
        places = places_of(slots)
        actions[places] = self.sample(self._logits(*places), slots)
        return {}

    def _logits(self, rows: np.ndarray, players: np.ndarray) -> np.ndarray:
        config, games = self._weights.config, self.observations
        if self._network.takes_codes:
            pictures, side = (
                games.codes_each(rows, players),
                games.cell_size // self.traits.downsample,
            )
            shape = [*(cells * side for cells in pictures.shape[1:]), 3]
        else:
            name = "TILES" if self.traits.reads_tiles else "RGB"
            pictures = self.observe(name, rows, players).numpy()
            shape = list(pictures.shape[1:])
        self._check_shape("pictures", shape, config["picture"])
        vectors = [self.observe(name, rows, players).float().numpy() for name in config["vectors"]]
        for vector, (name, taken) in zip(vectors, config["vectors"].items(), strict=True):
            self._check_shape(name, vector.shape[1:], taken)
        if self._memory is None:
            return self._network(pictures, vectors, None)
        memory = self._memory[rows, players]
        logits = self._network(pictures, vectors, memory)
        self._memory[rows, players] = memory
        return logits

    def _check_shape(self, what: str, shown: Sequence[int], taken: Sequence[int]) -> None:
        if tuple(shown) != tuple(taken):
            raise ValueError(
                f"The policy {self.traits.name!r} takes {what} of shape {tuple(taken)}, got "
                f"{tuple(shown)}. Use it on the substrate that it was made for."
            )

    def save(self, row: int) -> Memory:
        if self._memory is None:
            return {}
        return {"memory": self._memory[row, list(self.slots[row].players)]}

    def load(self, row: int, saved: Memory) -> None:
        super().load(row, saved)
        if self._memory is not None:
            self._memory[row, list(self.slots[row].players)] = saved["memory"]
