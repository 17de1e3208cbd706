"""Policies that were trained together."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from tensordict import TensorDictBase

from torchrl_envs_ext.policies.game import TrainedGame
from torchrl_envs_ext.policies.policy import PlayerPolicy

__all__ = ["PlayerPopulation"]


class PlayerPopulation(Mapping[str, PlayerPolicy]):
    """`PlayerPolicy`s by name. `evaluate` and `background` draw each place from those for its role.

    It is also a TensorDict policy for the game that it was trained in, whose places are dealt to
    each role's members in turn.

    Args:
        members: Policies that differ only in their weights and their `roles`.
        places: The role of each of that game's players.

    Attributes:
        training_state: What `save_policy` was given, after `load_policy`; else None.
    """

    training_state: Any = None

    def __init__(self, members: Mapping[str, PlayerPolicy], places: Sequence[str]) -> None:
        self._members, self.places = dict(members), tuple(places)
        if not members or not all(isinstance(each, PlayerPolicy) for each in members.values()):
            raise TypeError("members must be a dict of PlayerPolicy objects, by name.")
        first = next(iter(members.values()))
        if any(
            (p.network.config, p.group) != (first.network.config, first.group)
            for p in members.values()
        ):
            raise ValueError("The members differ in their networks or groups. Save each alone.")
        if len({p.game.action_names for p in members.values()} - {None}) > 1:
            raise ValueError("The members' games have different actions. Save each alone.")
        self.group, self.memory_transform = first.group, first.memory_transform
        self.frame_skip, self.downsample = first.frame_skip, first.downsample
        self.tile_renderer = first.tile_renderer
        self._dealt: dict[str, list[int]] = collections.defaultdict(list)
        for place, role in enumerate(self.places):
            fitting = [name for name, p in members.items() if p.roles is None or role in p.roles]
            if not fitting:
                raise ValueError(f"No member has the role {role!r}, which `places` lists.")
            self._dealt[fitting[self.places[:place].count(role) % len(fitting)]].append(place)

    @property
    def game(self) -> TrainedGame:
        """The members' game. If theirs differ, it has no substrate, only the actions."""
        first, *others = games = [member.game for member in self.values()]
        if all(game == first for game in others):
            return first
        actions = max(game.action_names or () for game in games) or None
        digest = max(game.rules_digest or "" for game in games) or None
        transform = max(game.transform or "" for game in games) or None
        return TrainedGame(action_names=actions, rules_digest=digest, transform=transform)

    def __getitem__(self, name: str) -> PlayerPolicy:
        return self._members[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __repr__(self) -> str:
        return f"PlayerPopulation({', '.join(self)})"

    def to(self, device: Any) -> PlayerPopulation:
        for member in self.values():
            member.to(device)
        return self

    def __call__(self, tensordict: TensorDictBase) -> TensorDictBase:
        data = tensordict  # TorchRL knows a policy by that name.
        if (players := data[self.group].shape[data.ndim]) != len(self.places):
            raise ValueError(
                f"This population was trained for {len(self.places)} places, and the group has "
                f"{players}. Call one of its members: {', '.join(self)}."
            )
        chosen: dict[Any, torch.Tensor] = {}
        for name, places in self._dealt.items():
            played = self[name](data.select(*self[name].in_keys, strict=False))
            for key in self[name].out_keys:
                value, index = played[key], torch.tensor(places, device=played[key].device)
                own = value.index_select(data.ndim, index)
                chosen[key] = chosen.get(key, value).index_copy(data.ndim, index, own)
        return data.update(chosen)
