"""Refuses to step on from a TensorDict that a restore has left behind."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import torch
from tensordict import TensorDictBase
from torchrl.collectors import Collector

from torchrl_envs_ext.core import callers


@dataclasses.dataclass
class Jump:
    """Some rows went to another moment, and have not stepped since.

    Attributes:
        through: The `TransformedEnv` that asked for it, if any.
    """

    rows: np.ndarray
    through: Any = None

    def check(self, env: Any, data: TensorDictBase) -> None:
        """`data` is the input of the next step."""
        if callers.outermost(Collector) is not None and not shows_present(env, data):
            raise RuntimeError(
                "The env was restored or edited under a collector, which still holds the "
                "observations from before. Call collector.reset(), or go back with "
                "collector_state_dict() and load_collector_state_dict(). Only our Collector, on an "
                "env without transforms, follows such a change."
            )
        if self.through is not None and (key := _misfit(self.through, data)):
            raise ValueError(
                f"The transforms need their own {key!r}, which restore() does not return. Go on "
                "from the TensorDict that you had when you took the snapshot."
            )


def shows_present(env: Any, data: TensorDictBase) -> bool:
    """Tells whether `data` has the observations that the env would give now."""
    for key, value in env.observe().items(True, True):
        given = data.get(key, None)
        if not isinstance(value, torch.Tensor):
            continue
        if not isinstance(given, torch.Tensor) or given.dtype != value.dtype:
            return False
        if not torch.equal(given.to(value.device), value):
            return False
    return True


def _misfit(through: Any, data: TensorDictBase) -> Any:
    """Returns a key that the transforms carry and `data` lacks, or has in its raw form."""
    for key in through.full_state_spec.keys(True, True):
        if data.get(key, None) is None:
            return key
    for key, spec in through.observation_spec.items(True, True):
        given = data.get(key, None)
        if given is not None and (given.shape, given.dtype) != (spec.shape, spec.dtype):
            return key
    return None
