"""The checked arguments of the MetaDrive envs."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Mapping
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext.driving.metadrive.costs import BUILT_IN, Costs, resolve

_BLOCKS = "SCXTUOrRyYB$"


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """Returns `value` as a float, if it is finite and within the bounds."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, got {value!r}.")
    if not low <= float(value) <= high:
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be {bounds}, got {value}.")
    return float(value)


def check_map(value: Any) -> int | str:
    if not isinstance(value, str):
        return _checks.integer("map", value, minimum=1)
    if not value or set(value) - set(_BLOCKS):
        raise ValueError(
            f"map must be a number of blocks, or block letters from {_BLOCKS!r}; got {value!r}."
        )
    return value


def check_density(value: Any) -> float:
    return number("traffic_density", value, 0, 1)


def check_reset_params(params: Mapping[str, Any]) -> dict[str, Any]:
    checks = {
        "map": check_map,
        "scenario": lambda value: _checks.integer("scenario", value, minimum=0),
        "traffic_density": check_density,
    }
    return {k: checks[_checks.one_of("reset parameter", k, checks)](v) for k, v in params.items()}


@dataclasses.dataclass
class MetaDriveOptions:
    """What is observed and charged. `MetaDriveEnv` documents the fields."""

    observation: str = "state"
    costs: Costs = tuple(BUILT_IN)
    cost_weight: float = 0.0
    view_distance: float = 40.0
    raster_size: int = 84
    history: int = 10
    max_lanes: int = 64
    max_vehicles: int = 16

    def __post_init__(self) -> None:
        _checks.one_of("observation", self.observation, ("state", "birdeye", "vectorized"))
        self.costs = self.cost_functions = resolve(self.costs)
        self.cost_weight = number("cost_weight", self.cost_weight)
        self.view_distance = number("view_distance", self.view_distance, 1)
        for name in ("raster_size", "history", "max_lanes", "max_vehicles"):
            setattr(self, name, _checks.integer(name, getattr(self, name), minimum=1))

    @classmethod
    def take(cls, observation: str, kwargs: dict[str, Any]) -> MetaDriveOptions:
        """Builds the settings, and removes their arguments from `kwargs`."""
        names = [field.name for field in dataclasses.fields(cls) if field.name in kwargs]
        return cls(observation, **{name: kwargs.pop(name) for name in names})
