"""Crafter as a Gymnasium env."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from tensordict import TensorDict, TensorDictBase

from torchrl_envs_ext.adapters import _games
from torchrl_envs_ext.crafter.env import CrafterEnv
from torchrl_envs_ext.screens import METADATA, check_mode

__all__ = ["CrafterGymEnv"]

_NOT_INFO = ("pixels", "reward", "done", "terminated", "truncated")


class CrafterGymEnv(gymnasium.Env[np.ndarray, Any]):
    """Its observation is "pixels", and `CrafterEnv`'s other observations are in the info.

    Attributes:
        torchrl_env: The env underneath, for `action_names`, `recorder` and the like.
    """

    metadata = METADATA

    def __init__(self, *, render_mode: str | None = None, **options: Any) -> None:
        fixed = (*_games.OF_TORCHRL, *_games.OF_BATCHES, "truncate")
        _games.refuse(options, fixed, "this adapter is one game on NumPy, with integer actions")
        check_mode("render_mode", render_mode)
        self.torchrl_env, self.render_mode = CrafterEnv(**options), render_mode
        shape = self.torchrl_env.observation_spec["pixels"].shape
        self.observation_space = spaces.Box(0, 255, tuple(shape), np.uint8)
        self.action_space = spaces.Discrete(len(self.torchrl_env.action_names))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Starts the next episode, or the first of `seed`."""
        data = self.torchrl_env.reset(seed=seed, **options or {})
        super().reset(seed=None if seed is None else int(seed))
        return self._shown(data)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        data = self.torchrl_env.step(TensorDict(action=torch.as_tensor(action)))["next"]
        pixels, info = self._shown(data)
        return (
            pixels,
            float(data["reward"]),
            bool(data["terminated"]),
            bool(data["truncated"]),
            info,
        )

    def _shown(self, data: TensorDictBase) -> tuple[np.ndarray, dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        return data["pixels"].numpy(), data.exclude(*_NOT_INFO).numpy()

    def render(self) -> Any:
        """Returns or shows the present frame, as `render_mode` says."""
        if self.render_mode is None:
            return None
        shown = self.torchrl_env.render(mode=self.render_mode)
        return shown.numpy() if self.render_mode == "rgb_array" else shown

    def close(self) -> None:
        self.torchrl_env.close()
