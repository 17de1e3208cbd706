"""A ready TensorDict policy for Melting Pot."""

from __future__ import annotations

from typing import Any

import torch
from tensordict.nn import InteractionType, TensorDictModule
from torchrl.data import Composite, Unbounded
from torchrl.envs import Compose, InitTracker, TensorDictPrimer
from torchrl.modules import ProbabilisticActor

from torchrl_envs_ext.policies.game import TrainedGame
from torchrl_envs_ext.policies.network import PlayerNetwork, chosen_group
from torchrl_envs_ext.tiles.renderer import TileRenderer

__all__ = ["PlayerPolicy"]


class PlayerPolicy(ProbabilisticActor):
    """A `ProbabilisticActor` over a `PlayerNetwork`, for a group of any size.

    It writes "logits", "action" (an index) and "action_log_prob" under the group. With memory,
    it reads "is_init" and the group's "memory", and writes the latter under "next": see
    `memory_transform`.

    Args:
        source: A Melting Pot env, or a `PlayerNetwork` to share.
        group: By default the env's first group, or "agents" for a network.
        **kwargs: With an env: `PlayerNetwork`'s `hidden`, `channels`, `cell_features`,
            `memory`, `network` and `also_reads`.

    Attributes:
        training_state: What `save_policy` was given, after `load_policy`; else None.
        roles: The roles that it plays as a bot, unless `names_by_role` is given; None for all.
        batched: Whether it gets a real batch as a bot. A network of the user's own does.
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
        read: list[Any] = [(group, "observation", name) for name in network.observation_names]
        written: list[Any] = [(group, "logits")]
        if network.has_memory:
            read += [(group, "memory"), "is_init"]
            written += [("next", group, "memory")]
        super().__init__(
            TensorDictModule(network, in_keys=read, out_keys=written),
            in_keys=[(group, "logits")],
            out_keys=[(group, "action")],
            distribution_class=torch.distributions.Categorical,
            distribution_kwargs={"validate_args": False},  # That would read from the device.
            default_interaction_type=InteractionType.RANDOM,
            return_log_prob=True,
            log_prob_key=(group, "action_log_prob"),
        )
        self.group, self.batched = group, network.is_custom

    @property
    def network(self) -> PlayerNetwork:
        return self.module[0].module

    @property
    def game(self) -> TrainedGame:
        """The game of the env that it was built from."""
        return self.network.game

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
