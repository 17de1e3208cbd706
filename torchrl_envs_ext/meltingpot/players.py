"""What all Melting Pot envs share: players, groups, and where their arrays go."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from tensordict import TensorDictBase
from torchrl.data import Composite
from torchrl.envs import TransformedEnv
from torchrl.envs.utils import MarlGroupMapType

from torchrl_envs_ext import _checks
from torchrl_envs_ext._compat import classproperty
from torchrl_envs_ext.core import callers, transfer
from torchrl_envs_ext.core.env import SimulatorEnv
from torchrl_envs_ext.core.specs import Route
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.keys import ACTION, REWARD, WORLD
from torchrl_envs_ext.protocol import Layout
from torchrl_envs_ext.rollouts.loop import unwrap

GroupMap: TypeAlias = MarlGroupMapType | Mapping[str, Sequence[str]] | str | None
_ROOT_KEYS = ("RGB", "TILES", "done", "terminated", "truncated", "next", "_reset", "_step")


class PlayersEnv(SimulatorEnv):
    """An env whose simulator has the keys of `Substrate`.

    Attributes:
        agent_names: "player_0", "player_1", and so on.
        agent_names_to_indices_map: Each name's index.
        group_map: Each group's player names.
        roles: Each player's role, where known.
    """

    git_url = "https://github.com/google-deepmind/meltingpot"
    libname = "meltingpot"
    group_map: Any
    roles: tuple[str, ...] | None = None
    _group_done = False

    @classproperty
    def available_envs(cls) -> list[str]:
        return catalogue.substrates()

    def _routes(self, layout: Layout) -> tuple[list[Route], list[Route], list[Route]]:
        self.agent_names = [f"player_{i}" for i in range(layout.actions[ACTION].shape[0])]
        self.agent_names_to_indices_map = {name: i for i, name in enumerate(self.agent_names)}
        shared = [Route(key, key[1:]) for key in layout.observations if key[0] == WORLD]
        taken = {*_ROOT_KEYS, *(route.key[0] for route in shared)}
        self.group_map = _resolve_groups(self.group_map, self.agent_names, self.roles, taken)
        groups = {
            group: tuple(self.agent_names_to_indices_map[name] for name in names)
            for group, names in self.group_map.items()
        }
        own = [key for key in layout.observations if key[0] != WORLD]
        observations, actions, rewards = (
            [
                Route(key, (group, *key), players)
                for group, players in groups.items()
                for key in keys
            ]
            for keys in (own, [ACTION], [REWARD])
        )
        return [*observations, *shared], actions, rewards

    def _done_spec(self, truncate: bool) -> Composite:
        spec = super()._done_spec(truncate)
        flags = dict(spec.items())
        for group, names in self.group_map.items() if self._group_done else ():
            shape = (*self.batch_size, len(names))
            each = {name: flag.unsqueeze(-2).expand(*shape, 1) for name, flag in flags.items()}
            spec[group] = Composite(each, shape=shape, device=self.device)
        return spec

    def _mask(self, tensordict: TensorDictBase | None, key: str) -> np.ndarray | None:
        mask = super()._mask(tensordict, key)
        if key != "_reset":
            return mask
        if self._group_done:
            _point_transforms_at_root(callers.outermost(TransformedEnv))
        if tensordict is None or (of_groups := self._groups_mask(tensordict)) is None:
            return mask
        if mask is None:  # TorchRL and its transforms go by the root's.
            flags = torch.from_numpy(of_groups).view(*self.batch_size, 1)
            tensordict.set("_reset", flags.to(self.device))
            return of_groups
        if (of_groups & ~mask).any():
            raise ValueError(
                "A group's \"_reset\" mask names a row that the root's leaves out. Set only one."
            )
        return mask

    def _groups_mask(self, tensordict: TensorDictBase) -> np.ndarray | None:
        """Returns the rows that the groups' "_reset" masks name, if there are any."""
        masks = [tensordict.get((group, "_reset"), None) for group in self.group_map]
        size = self._rows.size
        given = [mask.reshape(size, -1).bool() for mask in masks if mask is not None]
        if not given:
            return None
        flags = np.concatenate(transfer.download(given), axis=1)
        if (split := flags.any(1) & ~flags.all(1)).any():
            raise ValueError(
                'The players of a game restart together, but the groups\' "_reset" masks name '
                f"only some of those in row {split.argmax()}."
            )
        for group in () if self._group_done else self.group_map:
            tensordict.pop((group, "_reset"), None)  # TorchRL drops only those of `reset_keys`.
        return flags[:, 0].copy()

    @property
    def n_agents(self) -> int:
        """The number of players."""
        return len(self.agent_names)

    @property
    def num_cycles(self) -> Any:
        """The frames played in the current episode; a list for a batch."""
        return self._per_row(self._arrays.frames.tolist())

    def render(self, player: int | str | None = None, *, mode: str = "rgb_array") -> Any:
        """Returns the world's picture, or one player's: uint8 `(*batch, H, W, 3)`, on the CPU.

        Args:
            mode: "ansi" gives it as text for a terminal, and "human" shows it in a window.
        """
        index = None if player is None else self._index_of(player)
        return self._present(self._pictures("picture", index), mode)

    def _index_of(self, player: int | str) -> int:
        if isinstance(player, str):
            return self.agent_names.index(_checks.one_of("player", player, self.agent_names))
        if _checks.integer("player", player, minimum=0) >= len(self.agent_names):
            raise ValueError(f"player must be below {len(self.agent_names)}, got {player}.")
        return int(player)

    def get_rgb_image(self) -> torch.Tensor:
        """Returns the world's picture, like `render()`."""
        return self.render()


def _point_transforms_at_root(wrapper: TransformedEnv | None) -> None:
    """TorchRL's refuse to choose among several reset keys, though ours all name the same rows."""
    for part in (part for outer in unwrap(wrapper)[1] for part in outer.modules()):
        try:
            getattr(part, "reset_key", None)
        except RuntimeError:
            part.reset_key = "_reset"


def _resolve_groups(
    given: GroupMap, names: list[str], roles: Sequence[str] | None, taken: set[str]
) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    if given is None or isinstance(given, MarlGroupMapType):
        groups = (given or MarlGroupMapType.ALL_IN_ONE_GROUP).get_group_map(list(names))
    elif given == "roles":
        if roles is None:
            raise ValueError(
                'group_map="roles" needs the roles, which a built substrate does not tell. '
                "Pass them as `roles`, or use MeltingpotEnv."
            )
        for name, role in zip(names, roles, strict=True):
            groups.setdefault(role, []).append(name)
    elif isinstance(given, Mapping) and not any(isinstance(v, str) for v in given.values()):
        groups = {group: list(members) for group, members in given.items()}
    else:
        raise ValueError(
            'group_map must be a MarlGroupMapType, "roles", or a dict from group names to lists '
            f"of player names; got {given!r}."
        )
    for group, members in groups.items():
        if not isinstance(group, str) or not group or group in taken:
            raise ValueError(
                f"A group cannot be named {group!r}: group names are strings, and the root keys "
                f"{sorted(taken)} are taken. Rename it in group_map."
            )
        if not members:
            raise ValueError(f"The group {group!r} in group_map has no players.")
    listed = [_checks.one_of("player in group_map:", m, names) for v in groups.values() for m in v]
    for name in names:
        if listed.count(name) != 1:
            raise ValueError(
                f"group_map lists {name} {listed.count(name)} times; each player must be in "
                "exactly one group."
            )
    return groups
