"""A ready TensorDict policy for Melting Pot."""

from __future__ import annotations

from typing import Any

import torch
from tensordict.nn import InteractionType, TensorDictModule
from torchrl.modules import ProbabilisticActor

from torchrl_envs_ext.evaluation.network import PlayerNetwork, chosen_group
from torchrl_envs_ext.tiles.renderer import TileRenderer

__all__ = ["PlayerPolicy"]


class PlayerPolicy(ProbabilisticActor):
    """A `ProbabilisticActor` over a `PlayerNetwork`, for a group of any size.

    It writes "logits", "action" (an index) and "action_log_prob" under the group.

    Args:
        source: A Melting Pot env, or a `PlayerNetwork` to share.
        group: By default the env's first group, or "agents" for a network.
        **kwargs: With an env: `hidden`, `channels` and `cell_features` of `PlayerNetwork`.

    Attributes:
        training_state: What `save_policy` was given, after `load_policy`; else None.
    """

    training_state: Any = None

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
        seen = [(group, "observation", name) for name in network.observation_names]
        super().__init__(
            TensorDictModule(network, in_keys=seen, out_keys=[(group, "logits")]),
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
