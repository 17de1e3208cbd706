"""What the adapters on NumPy share: how their env is built, its spaces and its endings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from tensordict import TensorDictBase

from torchrl_envs_ext.adapters import _games
from torchrl_envs_ext.adapters._rewards import Rewards
from torchrl_envs_ext.meltingpot.env import MeltingpotEnv
from torchrl_envs_ext.meltingpot.keys import PLAYERS

Observation = dict[str, np.ndarray]


def build(name: Any, options: Mapping[str, Any]) -> tuple[MeltingpotEnv, Rewards]:
    _games.refuse(options, _games.OF_TORCHRL, "this adapter is on NumPy, with integer actions")
    if options.get("float_dtype") == torch.bfloat16:
        raise ValueError("NumPy has no bfloat16. Pass float_dtype=torch.float16 or torch.float32.")
    return _games.build(name, {"world_rgb": False, "truncate": True, **options})


def observation_space(env: MeltingpotEnv, group: str) -> spaces.Dict:
    """Returns the space of one player."""
    specs = env.observation_spec[group, PLAYERS]
    return spaces.Dict(
        {name: _box(spec.shape[specs.ndim :], spec.dtype) for name, spec in specs.items()}
    )


def _box(shape: torch.Size, torch_dtype: torch.dtype) -> spaces.Box:
    dtype = torch.empty(0, dtype=torch_dtype).numpy().dtype
    if dtype.kind == "f":
        return spaces.Box(-np.inf, np.inf, tuple(shape), dtype.type)
    if dtype.kind == "b":
        return spaces.Box(0, 1, tuple(shape), dtype.type)
    return spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, tuple(shape), dtype.type)


def world_names(env: MeltingpotEnv) -> list[str]:
    """Returns the observations that belong to no player."""
    return sorted(set(env.observation_spec.keys()) - set(env.group_map))


def endings(data: TensorDictBase) -> tuple[np.ndarray, np.ndarray]:
    """Returns whether each game has terminated, and whether it was truncated."""
    terminated, truncated = data.get("terminated").numpy(), data.get("truncated", None)
    return terminated, np.zeros_like(terminated) if truncated is None else truncated.numpy()
