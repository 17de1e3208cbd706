"""Melting Pot as a BenchMARL task."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from benchmarl.environments import TaskClass
from tensordict import TensorDictBase
from torchrl.data import Composite
from torchrl.envs import DTypeCastTransform, EnvBase, FlattenObservation, Transform

from torchrl_envs_ext import _checks
from torchrl_envs_ext.adapters import _games
from torchrl_envs_ext.meltingpot.keys import EVENTS, PLAYERS, RAW_REWARD
from torchrl_envs_ext.meltingpot.rewards.shaping import checked_shaping

__all__ = ["MeltingpotTask"]

_PICTURES = ("RGB", "TILES")
_FIXED = ("seed", "num_envs", "batch_size", "device", "categorical_actions")


class MeltingpotTask(TaskClass):
    """The `config` holds the keywords of `benchmarl_task`."""

    def __init__(self, name: str, config: dict[str, Any] | None = None) -> None:
        if not isinstance(name, str):
            raise TypeError(f"BenchMARL needs a substrate's or scenario's name, got {type(name)}.")
        super().__init__(name.upper(), config)
        _games.env_class(name.lower())
        _games.refuse(self.config, _FIXED, "BenchMARL's experiment decides that")
        if self.config.get("shaping") is not None:
            checked_shaping(self.config["shaping"])
        if "evaluation_steps" in self.config:
            _checks.integer("evaluation_steps", self.config["evaluation_steps"], minimum=1)

    def get_env_fun(
        self, num_envs: int, continuous_actions: bool, seed: int | None, device: Any
    ) -> Callable[[], EnvBase]:
        if continuous_actions:
            raise ValueError("Melting Pot's actions are discrete. Pass continuous_actions=False.")
        name = self.name.lower()
        options = {"truncate": True, "float_dtype": torch.float32, **self.config}
        for own in ("evaluation_steps", "shaping"):
            options.pop(own, None)
        return functools.partial(
            _games.env_class(name), name, num_envs=num_envs, seed=seed, device=device, **options
        )

    def supports_continuous_actions(self) -> bool:
        return False

    def supports_discrete_actions(self) -> bool:
        return True

    def has_render(self, env: EnvBase) -> bool:
        return True

    def max_steps(self, env: EnvBase) -> int:
        whole = math.ceil(env.max_steps / env.frame_skip) if env.max_steps else 100
        return self.config.get("evaluation_steps", whole)

    def group_map(self, env: EnvBase) -> dict[str, list[str]]:
        return env.group_map

    def get_env_transforms(self, env: EnvBase) -> list[Transform]:
        # BenchMARL's models take pictures and vectors, but no matrices.
        flattened = [
            FlattenObservation(1 - len(spec.shape), -1, in_keys=[(group, PLAYERS, name)])
            for group in env.group_map
            for name, spec in env.observation_spec_unbatched[group, PLAYERS].items()
            if name not in _PICTURES and len(spec.shape) > 2
        ]
        shaping = self.config.get("shaping")
        return flattened if shaping is None else [*flattened, copy.deepcopy(shaping)]

    def get_replay_buffer_transforms(self, env: EnvBase, group: str) -> list[Transform]:
        # Pictures are stored as bytes, and sampled as floats.
        present = env.observation_spec.keys(True, True)
        keys = [key for key in ("RGB", (group, PLAYERS, "RGB")) if key in present]
        in_keys = [*keys, *(("next", key) for key in keys)]
        cast = functools.partial(DTypeCastTransform, torch.uint8, torch.float32, in_keys_inv=[])
        return [cast(in_keys=in_keys)] if keys else []

    def observation_spec(self, env: EnvBase) -> Composite:
        spec = env.observation_spec_unbatched
        return _only(spec, [(group, PLAYERS) for group in env.group_map])

    def state_spec(self, env: EnvBase) -> Composite | None:
        spec = env.observation_spec_unbatched
        world = _only(spec, [(name,) for name in _PICTURES])
        return None if world.is_empty() else world

    def info_spec(self, env: EnvBase) -> None:
        return None

    def action_spec(self, env: EnvBase) -> Composite:
        return env.full_action_spec_unbatched

    def action_mask_spec(self, env: EnvBase) -> None:
        return None

    @staticmethod
    def env_name() -> str:
        return "meltingpot"

    @staticmethod
    def log_info(batch: TensorDictBase) -> dict[str, float]:
        """Returns each event's mean count, and the mean raw reward, for one player and step."""
        return {
            f"collection/{'/'.join(key)}": counts.float().mean().item()
            for key, counts in batch["next"].items(True, True)
            if key[1:2] in ((EVENTS,), (RAW_REWARD,))
        }

    @staticmethod
    def render_callback(experiment: Any, env: EnvBase, data: TensorDictBase) -> torch.Tensor:
        return env.render()[0]


def _only(spec: Composite, branches: list[tuple[str, ...]]) -> Composite:
    """Returns a copy with just these branches. Torchrl 0.11 has no `Composite.select`."""
    kept = spec.clone()
    for name in list(kept.keys()):
        below = [branch[1:] for branch in branches if branch[0] == name]
        if not below:
            del kept[name]
        elif all(below):
            kept[name] = _only(kept[name], below)
    return kept
