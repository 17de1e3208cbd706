"""What a run keeps from start to end. It imports no torch, since the command's help reads it."""

from __future__ import annotations

import dataclasses
import math
import numbers
from typing import Any

from torchrl_envs_ext import _checks


def _setting(default: Any, meaning: str, *valid: Any) -> Any:
    """`valid` is the choices, or the least value and perhaps the greatest."""
    return dataclasses.field(default=default, metadata={"help": meaning, "valid": valid})


@dataclasses.dataclass(frozen=True)
class TrainingSettings:
    """Each is an argument of `train`, and a flag of the command."""

    seed: int = _setting(0, "fixes the worlds, the weights and the sampling", 0, 2**63 - 1)
    algorithm: str = _setting(
        "ippo", "mappo's critic also sees the others; or a subclass of PPO", "ippo", "mappo"
    )
    sharing: str = _setting(
        "roles", "who shares a policy: a role, all or none", "roles", "all", "none"
    )
    population: int = _setting(1, "policies for each role, drawn into places for each episode", 1)
    lstm: bool = _setting(False, "give the policies memory")
    observations: str = _setting("tiles", "sprite ids, or pixels", "tiles", "rgb")
    num_envs: int = _setting(32, "worlds played side by side", 1)
    steps: int = _setting(32, "of each world in a batch", 1)
    epochs: int = _setting(1, "passes over a batch", 1)
    minibatches: int = _setting(4, "gradient steps in a pass", 1)
    hidden: int = _setting(64, "the width of the hidden layers", 1)
    cell_features: int = _setting(8, "numbers for each cell of a view", 1)
    optimizer: str = _setting("adam", "soap's steps cost more, and go further", "adam", "soap")
    lr: float = _setting(2e-3, "the learning rate at the start", 0, 1)
    lr_frames: int = _setting(1_000_000, "the rate is lr / sqrt(1 + frames / this)", 1)
    gamma: float = _setting(0.99, "the discount", 0, 1)
    lmbda: float = _setting(0.9, "GAE's lambda", 0, 1)
    clip: float = _setting(0.2, "PPO's epsilon", 0, 1)
    entropy: float = _setting(0.01, "the weight of the entropy bonus", 0, 1)
    min_entropy: float = _setting(
        0.0, "raise that weight while a policy has less than this share of the most entropy", 0, 1
    )
    curiosity: float = _setting(0.0, "a reward for events that a player seldom has", 0, 1e6)
    curiosity_frames: int = _setting(2_000_000, "that reward fades to none over so many", 1)
    share_on_collapse: float = _setting(
        0.0, "how much of their rewards the players share, once they lose most of their best", 0, 1
    )
    idle: float = _setting(0.0, "the chance that a player stands still for an episode", 0, 0.9)
    idle_steps: int = _setting(0, "draw that anew about every so many steps; 0 for never", 0)
    wander: float = _setting(0.0, "the chance that an idle player acts at random", 0, 1)
    stagger: bool = _setting(True, "restart each world once, so that episodes do not run in step")
    patience: int = _setting(
        0, "restart a world that has paid, after so many steps with no reward or event", 0
    )
    pool_size: int = _setting(8, 'past policies that background="past" keeps', 1)
    pool_frames: int = _setting(100_000, "frames between two of those", 1)
    processes: int = _setting(
        1, "each plays num_envs worlds; their gradients are averaged", 1, 4096
    )

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            name, valid = field.name, field.metadata["valid"]
            vars(self)[name] = _CHECKS[type(field.default)](name, getattr(self, name), valid)
        # An LSTM learns from whole rows of a batch.
        units = "num_envs" if self.lstm else "num_envs * steps"
        if self.minibatches > (most := self.num_envs * (1 if self.lstm else self.steps)):
            raise ValueError(
                f"minibatches must be at most {units}, {most}; got {self.minibatches}."
            )


def _number(name: str, value: Any, bounds: tuple[float, float]) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and bounds[0] <= value <= bounds[1]):
        raise ValueError(f"{name} must be a number from {bounds[0]} to {bounds[1]}, got {value!r}.")
    return float(value)


def _integer(name: str, value: Any, bounds: tuple[int, ...]) -> int:
    return _checks.integer(name, value, minimum=bounds[0], maximum=(*bounds, math.inf)[1])


_CHECKS: dict[type, Any] = {
    bool: lambda name, value, _: _checks.flag(name, value),
    int: _integer,
    float: _number,
    str: _checks.one_of,
}
NAMES = tuple(field.name for field in dataclasses.fields(TrainingSettings))
NEEDS = {"curiosity_frames": "curiosity", "idle_steps": "idle", "wander": "idle"}
"""Settings that do nothing unless another is above 0."""
