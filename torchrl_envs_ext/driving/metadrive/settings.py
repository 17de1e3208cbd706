"""The checked arguments of the MetaDrive envs."""

from __future__ import annotations

import copy
import dataclasses
import math
import numbers
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from torchrl_envs_ext import _checks
from torchrl_envs_ext.driving.metadrive.costs import BUILT_IN, Costs, resolve

_BLOCKS = "SCXTUOrRyYB$"
_DEFAULT_MAP = 3
_MOST_BLOCKS = 100
_LAST_SCENARIO = 2**62
LARGEST_PICTURE = 4096
_MOST = {"raster_size": LARGEST_PICTURE, "history": 1000, "max_lanes": 10_000, "max_vehicles": 1000}
# The options that each observation reads.
_READS = {
    "state": (),
    "birdeye": ("view_distance", "history", "raster_size"),
    "vectorized": ("view_distance", "history", "max_lanes", "max_vehicles"),
}


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """Returns `value` as a float, if it is finite and within the bounds."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, got {value!r}.")
    if not low <= float(value) <= high:
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be {bounds}, got {value}.")
    return float(value)


def _check_map_size(value: Any) -> int | str:
    if not isinstance(value, str):
        return _checks.integer("map", value, minimum=1, maximum=_MOST_BLOCKS)
    _checks.integer("The length of map", len(value), minimum=1, maximum=_MOST_BLOCKS)
    return value


def check_map(value: Any) -> int | str:
    if isinstance(value, str) and (not value or set(value) - set(_BLOCKS)):
        raise ValueError(
            f"map must be a number of blocks, or block letters from {_BLOCKS!r}; got {value!r}."
        )
    return _check_map_size(value)


def check_density(value: Any) -> float:
    return number("traffic_density", value, 0, 1)


def check_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a copy of MetaDrive's config, if the entries that decide its cost are in range."""
    limits = {
        "start_seed": (0, _LAST_SCENARIO),
        "num_scenarios": (1, 10_000_000),  # MetaDrive keeps an entry for each.
        "decision_repeat": (1, 1000),
    }
    return {
        **copy.deepcopy(dict(config)),
        **{k: _checks.integer(k, config[k], minimum=a, maximum=b) for k, (a, b) in limits.items()},
        **_map_entries(_check_map_size(config["map"]), config.get("map_config")),
    }


def _map_entries(blocks: int | str, details: Any) -> dict[str, Any]:
    """MetaDrive takes either `map` or `map_config`, so the first goes into the second."""
    if not details:
        return {"map": blocks}
    details = copy.deepcopy(dict(details))
    if details.get("config") is None:
        kind = "block_sequence" if isinstance(blocks, str) else "block_num"
        details |= {"type": kind, "config": blocks}
    elif blocks != _DEFAULT_MAP:
        raise ValueError('map and map_config["config"] both give the blocks. Keep one of them.')
    elif isinstance(details["config"], int | np.integer | str):
        _check_map_size(details["config"])
    return {"map": _DEFAULT_MAP, "map_config": details}


def check_reset_params(params: Mapping[str, Any]) -> dict[str, Any]:
    checks = {
        "map": check_map,
        "scenario": lambda value: _checks.integer(
            "scenario", value, minimum=0, maximum=_LAST_SCENARIO
        ),
        "traffic_density": check_density,
        "col_is_failure": lambda value: _checks.flag("col_is_failure", value),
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
        _checks.one_of("observation", self.observation, _READS)
        self.costs = self.cost_functions = resolve(self.costs)
        self.cost_weight = number("cost_weight", self.cost_weight)
        self.view_distance = number("view_distance", self.view_distance, 1)
        for name, most in _MOST.items():
            setattr(self, name, _checks.integer(name, getattr(self, name), minimum=1, maximum=most))
        if self.cost_weight and not self.costs:
            warnings.warn("cost_weight has no effect without costs. Name some.", stacklevel=2)
        for name in ("view_distance", *_MOST):
            changed = getattr(self, name) != getattr(type(self), name)
            if changed and name not in _READS[self.observation]:
                readers = " or ".join(repr(view) for view in _READS if name in _READS[view])
                warnings.warn(
                    f"{name} has no effect on observation={self.observation!r}. "
                    f"Leave it out, or choose {readers}.",
                    stacklevel=2,
                )

    @classmethod
    def take(cls, observation: str, kwargs: dict[str, Any]) -> MetaDriveOptions:
        """Builds the settings, and removes their arguments from `kwargs`."""
        names = [field.name for field in dataclasses.fields(cls) if field.name in kwargs]
        return cls(observation, **{name: kwargs.pop(name) for name in names})
