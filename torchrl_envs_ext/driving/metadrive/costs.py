"""Costs of uncomfortable and unsafe driving."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torchrl_envs_ext import _checks, _keys

__all__ = ["DrivingStep"]


@dataclasses.dataclass(frozen=True)
class DrivingStep:
    """What a cost function is told about one step.

    The histories hold four values, the newest last. Until an episode has that
    many, its initial state fills the rest.
    """

    seconds: float
    """The simulated time per step."""
    speeds: tuple[float, ...]
    """In m/s."""
    headings: tuple[float, ...]
    """In radians."""
    on_broken_line: bool = False
    hit_vehicle: bool = False
    info: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """MetaDrive's own info for the step."""
    vehicle: Any = None
    """MetaDrive's ego vehicle."""


Cost = Callable[[DrivingStep], float]


def harsh_braking(step: DrivingStep) -> float:
    acceleration = (step.speeds[-1] - step.speeds[-3]) / (2 * step.seconds)
    if acceleration <= -1.2 and step.speeds[-1] >= 2:
        return min(2 * (-1.2 - acceleration) ** 2, 1.0)
    return 0.0


def _jerk_cost(jerk: float, speed: float) -> float:
    return min(0.001 * (abs(jerk) - 4) ** 2, 0.8) if abs(jerk) >= 4 and speed >= 1.5 else 0.0


def longitudinal_jerk(step: DrivingStep) -> float:
    first, second, third = step.speeds[-3:]
    return _jerk_cost((third - 2 * second + first) / step.seconds**2, step.speeds[-1])


def heading_jerk(step: DrivingStep) -> float:
    pairs = itertools.pairwise(step.headings[-4:])
    first, second, third = (math.remainder(b - a, math.tau) for a, b in pairs)
    return _jerk_cost((third - 2 * second + first) / step.seconds**3, step.speeds[-1])


def broken_line(step: DrivingStep) -> float:
    return 0.05 if step.on_broken_line else 0.0


def vehicle_collision(step: DrivingStep) -> float:
    return 20.0 if step.hit_vehicle else 0.0


BUILT_IN: dict[str, Cost] = {
    cost.__name__: cost
    for cost in (harsh_braking, longitudinal_jerk, heading_jerk, broken_line, vehicle_collision)
}

Costs = str | Mapping[str, Cost] | Iterable[str | Cost]


def resolve(costs: Costs) -> dict[str, Cost]:
    """Returns the functions by name, from any form that the `costs` argument takes."""
    if isinstance(costs, str) or callable(costs):
        costs = [costs]
    if not isinstance(costs, Iterable):
        raise TypeError(f"costs must be a list or a dict, got {costs!r}. For none, pass ().")
    entries: Iterable[tuple[Any, Any]] = (
        costs.items() if isinstance(costs, Mapping) else ((None, cost) for cost in costs)
    )
    resolved: dict[str, Cost] = {}
    for name, cost in entries:
        if isinstance(cost, str):
            cost = BUILT_IN[_checks.one_of("cost", cost, BUILT_IN)]
        if not callable(cost):
            raise TypeError(f"A cost is a name or a function of a DrivingStep, got {cost!r}.")
        name = getattr(cost, "__name__", "") if name is None else name
        if not (isinstance(name, str) and name.isidentifier()) or name in resolved:
            raise ValueError(
                f"Each cost needs a distinct name that is an identifier, got {name!r}. "
                "Pass costs={'name': function}."
            )
        if _keys.usable_names([name]) != [name]:
            raise ValueError(f"TorchRL cannot hold a key named {name!r}. Rename that cost.")
        resolved[name] = cost
    return resolved
