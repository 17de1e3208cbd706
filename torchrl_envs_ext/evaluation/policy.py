"""A ready TensorDict policy for Melting Pot."""

from __future__ import annotations

from typing import Any

import torch
from tensordict.nn import InteractionType, TensorDictModule
from torchrl.data import Composite, Unbounded
from torchrl.envs import Compose, InitTracker, TensorDictPrimer
from torchrl.modules import ProbabilisticActor

from torchrl_envs_ext.evaluation.estimate import LogitEstimator
from torchrl_envs_ext.evaluation.network import PlayerNetwork, chosen_group
from torchrl_envs_ext.meltingpot.scenarios.categorical_squad import CategoricalPolicy, Estimator
from torchrl_envs_ext.meltingpot.scenarios.observations import BotObservations
from torchrl_envs_ext.tiles.renderer import TileRenderer

__all__ = ["PlayerPolicy"]

_SETTINGS = ("in_keys", "out_keys", "distribution_class", "distribution_kwargs")


class PlayerPolicy(ProbabilisticActor, CategoricalPolicy):
    """A `ProbabilisticActor` over a `PlayerNetwork`, for a group of any size.

    It writes "logits", "action" (an index) and "action_log_prob" under the group. With memory,
    it reads "is_init" and the group's "memory", and writes the latter under "next": see
    `memory_transform`.

    Args:
        source: A Melting Pot env, or a `PlayerNetwork` to share.
        group: By default the env's first group, or "agents" for a network.
        **kwargs: With an env: `PlayerNetwork`'s `hidden`, `channels`, `cell_features` and
            `memory`.

    Attributes:
        training_state: What `save_policy` was given, after `load_policy`; else None.
        roles: The roles that it plays as a bot, unless `names_by_role` is given; None for all.
    """

    training_state: Any = None
    roles: tuple[str, ...] | None = None

    def __init__(self, source: Any, *, group: str | None = None, **kwargs: Any) -> None:
        if isinstance(source, PlayerNetwork):
            if kwargs:
                raise TypeError(f"A network is already built, so drop {', '.join(kwargs)}.")
            network, group = source, group or "agents"
        else:
            group = chosen_group(source, group)
            if not getattr(source, "categorical_actions", True):
                raise ValueError("PlayerPolicy gives indices. Use categorical_actions=True.")
            network = PlayerNetwork(source, group=group, **kwargs)
        seen: list[Any] = [(group, "observation", name) for name in network.observation_names]
        written: list[Any] = [(group, "logits")]
        if network.has_memory:
            seen += [(group, "memory"), "is_init"]
            written += [("next", group, "memory")]
        super().__init__(
            TensorDictModule(network, in_keys=seen, out_keys=written),
            in_keys=[(group, "logits")],
            out_keys=[(group, "action")],
            distribution_class=torch.distributions.Categorical,
            default_interaction_type=InteractionType.RANDOM,
            return_log_prob=True,
            log_prob_key=(group, "action_log_prob"),
        )
        self.group = group

    @property
    def network(self) -> PlayerNetwork:
        return self.module[0].module

    @property
    def tile_renderer(self) -> TileRenderer | None:
        """What the ids of its tiles mean; None for pixels."""
        return self.network.tile_renderer

    @property
    def frame_skip(self) -> int:
        """The frames for which it held each action in training, and does as a bot."""
        return self.network.config.get("frame_skip", 1)

    @property
    def downsample(self) -> int:
        """How many times smaller its pictures were in training, and are as a bot."""
        return self.network.config.get("downsample", 1)

    def memory_transform(self, env: Any) -> Compose:
        """Returns what an env needs to carry this policy's memory from step to step."""
        if not self.network.has_memory:
            raise ValueError("This policy has no memory, so its env needs no transform.")
        players = env.full_action_spec[self.group].shape
        shape, dtype = (*players, 2, self.network.config["hidden"]), next(self.parameters()).dtype
        own = Composite(memory=Unbounded(shape, env.device, dtype), shape=players)
        primed = Composite({self.group: own}, shape=env.batch_size, device=env.device)
        return Compose(InitTracker(), TensorDictPrimer(primed, expand_specs=False))

    def _can_be_estimated(self) -> bool:
        network = getattr(self.module[0], "module", None)
        if (
            type(self) is not PlayerPolicy
            or type(network) is not PlayerNetwork
            or network.has_memory
        ):
            return False
        with torch.device("meta"):  # Draws no random weights.
            built = PlayerNetwork._from_config(network.config, network.tile_renderer)
        unedited = _anatomy(self) == _anatomy(PlayerPolicy(built, group=self.group))
        # Other devices and types round too coarsely.
        fine = all(
            p.is_cpu and p.dtype in (torch.float32, torch.float64) for p in self.parameters()
        )
        return unedited and fine

    def _estimator(self, observations: BotObservations) -> Estimator:
        return LogitEstimator(self.network, observations)


def _anatomy(policy: PlayerPolicy) -> list[Any]:
    """Returns what decides how a policy computes, but for its weights."""
    return [
        (
            name,
            type(part),
            part.extra_repr(),
            [*part._forward_pre_hooks, *part._forward_hooks],
            [key for key, value in vars(part).items() if callable(value)],
            [getattr(part, key, None) for key in _SETTINGS],
        )
        for name, part in policy.named_modules()
    ]
