"""Every private torchrl and tensordict name that this package uses (0.11 to 0.15)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from tensordict import TensorDict, TensorDictBase
from torchrl._utils import seed_generator as next_seed
from torchrl.envs.common import _EnvWrapper as EnvWrapper
from torchrl.envs.utils import _classproperty as classproperty

__all__ = [
    "EnvWrapper",
    "classproperty",
    "collector_carrier",
    "next_seed",
    "next_trajectory_id",
    "plain_entries",
    "trusted_tensordict",
]


def trusted_tensordict(
    entries: Mapping[str, Any], batch_size: torch.Size, device: torch.device | None
) -> TensorDict:
    """Builds a TensorDict without checking shapes and devices."""
    return TensorDict._new_unsafe(entries, batch_size=batch_size, device=device, nested=False)


def plain_entries(tensordict: Any) -> dict[str, Any] | None:
    """Returns a TensorDict's own dict, unless it is lazy, a subclass, or has dimension names."""
    plain = type(tensordict) is TensorDict and tensordict._td_dim_names is None
    return tensordict._tensordict if plain else None


def collector_carrier(collector: Any) -> TensorDictBase:
    """Returns the TensorDict from which a `Collector` takes its next step."""
    return collector._carrier


def next_trajectory_id(collector: Any) -> torch.Tensor:
    """Returns the counter from which a `Collector` numbers its trajectories."""
    return collector._traj_pool._traj_id
