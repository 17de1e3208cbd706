"""One Melting Pot env as NumPy values by player, for PettingZoo and Gymnasium."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from tensordict import TensorDictBase
from torchrl.envs import step_mdp

from torchrl_envs_ext.adapters import _games, _numpy_env
from torchrl_envs_ext.adapters._numpy_env import Observation
from torchrl_envs_ext.meltingpot.keys import EVENTS, PLAYERS, RAW_REWARD, WORLD
from torchrl_envs_ext.saving.snapshot import Snapshot
from torchrl_envs_ext.screens import Screen


class Match:
    """Holds the env and its latest step.

    Attributes:
        env: The TorchRL env.
        seats: Each player's group, and place in it.
    """

    def __init__(self, name: Any, options: Mapping[str, Any]) -> None:
        _games.refuse(
            options, _games.OF_BATCHES, "this is one game; gymnasium_vector_env plays many"
        )
        self.env, self.rewards = _numpy_env.build(name, options)
        self._screen = Screen()
        self._world = _numpy_env.world_names(self.env)
        seats = {
            player: (group, place)
            for group, players in self.env.group_map.items()
            for place, player in enumerate(players)
        }
        self.seats = {player: seats[player] for player in self.env.agent_names}
        self._data: TensorDictBase | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_data": None}  # The env's copy has no episode.

    def observation_space(self, player: str) -> spaces.Dict:
        return _numpy_env.observation_space(self.env, self.seats[player][0])

    def action_space(self) -> spaces.Discrete:
        return spaces.Discrete(len(self.env.action_names))

    @property
    def data(self) -> TensorDictBase:
        """What a TorchRL policy would be given now."""
        if self._data is None:
            raise RuntimeError("The env has not been reset. Call reset() first.")
        return self._data

    def reset(self, seed: int | None, options: Mapping[str, Any] | None) -> None:
        others = dict(options or {})
        variant = others.pop("variant", None)
        if others:  # PettingZoo's own API test passes some, so they cannot be refused.
            warnings.warn(
                f"Melting Pot has no reset options but 'variant': {list(others)} do nothing.",
                stacklevel=3,
            )
        self._data = self.env.reset(seed=seed, variant=variant)
        self._data["is_init"] = torch.ones(1, dtype=torch.bool)
        self.rewards.restart()

    def snapshot(self, **kept: Any) -> Snapshot:
        """`kept` is whatever else the adapter needs in order to go on."""
        snapshot = self.rewards.snapshot()
        # Policies of the other players keep their memory beside the observations.
        shown = [*self.env.observation_keys, *self.env.done_keys]
        kept["memory"] = self.data.exclude(*shown).clone()
        return snapshot.with_columns(kept=np.array([kept]))

    def restore(self, snapshot: Snapshot, reseed: bool) -> dict[str, Any]:
        """Returns what `snapshot` was given to keep."""
        self._data = self.rewards.restore(snapshot, None, reseed)
        self._data["is_init"] = torch.tensor([self.env.num_cycles == 0])
        kept: dict[str, Any] = snapshot.columns.get("kept", [{}])[0]
        if "memory" in kept:
            self._data = kept["memory"].clone().update(self._data)
        return kept

    def step(self, actions: Mapping[str, Any], data: TensorDictBase) -> dict[str, float]:
        """Plays one action for each player, and returns the rewards."""
        for group, players in self.env.group_map.items():
            data[group, "action"] = torch.tensor([self.checked(p, actions[p]) for p in players])
        data = self.env.step(data)
        self.rewards.shape(data["next"])
        self._data = step_mdp(data, action_keys=self.env.action_keys)
        self._data["is_init"] = torch.zeros(1, dtype=torch.bool)
        paid = {group: data["next", group, "reward"].tolist() for group in self.env.group_map}
        return {player: paid[group][place][0] for player, (group, place) in self.seats.items()}

    def checked(self, player: str, action: Any) -> int:
        value = action.item() if np.prod(getattr(action, "shape", 0)) == 1 else action
        count = len(self.env.action_names)
        if not isinstance(value, int) or not 0 <= value < count:
            raise ValueError(
                f"The action of {player} is {action!r}; expected an integer from 0 to {count - 1}."
            )
        return value

    def observation(self, player: str) -> Observation:
        group, place = self.seats[player]
        return {name: value.numpy()[place] for name, value in self.data[group, PLAYERS].items()}

    def info(self, player: str) -> dict[str, Any]:
        group, place = self.seats[player]
        info: dict[str, Any] = {}
        if (events := self.data.get((group, EVENTS), None)) is not None:
            info[EVENTS] = {name: int(counts.numpy()[place, 0]) for name, counts in events.items()}
        if (raw := self.data.get((group, RAW_REWARD), None)) is not None:
            info[RAW_REWARD] = raw[place].item()
        if self._world:
            info[WORLD] = {name: self.data[name].numpy() for name in self._world}
        return info

    def ending(self) -> tuple[bool, bool]:
        """Tells whether the episode has terminated, and whether it was truncated."""
        terminated, truncated = _numpy_env.endings(self.data)
        return terminated.item(), truncated.item()

    def render(self, mode: str | None, fps: float) -> np.ndarray | str | None:
        return None if mode is None else self._screen.present(self.env.render().numpy(), mode, fps)

    def close(self) -> None:
        self._screen.close()
        self.env.close()
