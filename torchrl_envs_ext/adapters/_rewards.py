"""`shaping=` for the adapters, which step the env without TorchRL's transforms."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import torch
from tensordict import TensorDictBase

from torchrl_envs_ext.meltingpot.env import MeltingpotEnv
from torchrl_envs_ext.meltingpot.keys import RAW_REWARD
from torchrl_envs_ext.meltingpot.rewards.shaping import checked_shaping
from torchrl_envs_ext.saving.snapshot import Snapshot, placement


class Rewards:
    """Pays an env's players, and keeps what the shaping remembers of each game."""

    def __init__(self, env: MeltingpotEnv, shaping: Any) -> None:
        self._env = env
        self._shaping = None if shaping is None else copy.deepcopy(checked_shaping(shaping))
        self._sizes = {group: len(names) for group, names in env.group_map.items()}
        self._smoothed = np.zeros((env.batch_size.numel(), len(env.agent_names)))
        if self._shaping is not None:
            self._shaping.fit(self._sizes)

    def restart(self, games: Any = slice(None)) -> None:
        self._smoothed[games] = 0

    def shape(self, stepped: TensorDictBase) -> None:
        """Shapes a step's rewards, and adds the game's own as `(group, "raw_reward")`."""
        if self._shaping is None:
            return
        own = torch.cat([stepped.get((group, "reward")) for group in self._sizes], -2)[..., 0]
        earlier = torch.from_numpy(self._smoothed).to(own.dtype).reshape(own.shape)
        shaped, smoothed = self._shaping.pay(own, earlier)
        self._smoothed[...] = smoothed.numpy()
        for group, paid in zip(self._sizes, shaped.split([*self._sizes.values()], -1), strict=True):
            stepped.set((group, RAW_REWARD), stepped.get((group, "reward")))
            stepped.set((group, "reward"), paid[..., None])

    def snapshot(self) -> Snapshot:
        return self._env.snapshot().with_columns(smoothed=self._smoothed.copy())

    def restore(self, snapshot: Snapshot, games: Any, reseed: bool) -> TensorDictBase:
        data = self._env.restore(snapshot, games, reseed)
        targets, sources = placement(snapshot, games, len(self._smoothed))
        saved = snapshot.columns.get("smoothed")
        self._smoothed[targets] = 0 if saved is None else saved[sources]
        return data
