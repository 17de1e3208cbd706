"""The TorchRL envs for MetaDrive."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDictBase

from torchrl_envs_ext import _checks
from torchrl_envs_ext.driving.env import DrivingEnv, refuse_batch
from torchrl_envs_ext.driving.metadrive import engine
from torchrl_envs_ext.driving.metadrive.settings import (
    LARGEST_PICTURE,
    MetaDriveOptions,
    check_config,
    check_density,
    check_map,
    check_reset_params,
    number,
)
from torchrl_envs_ext.driving.metadrive.simulator import MetaDriveSimulator

__all__ = ["MetaDriveEnv", "MetaDriveWrapper"]

_MOST_STORED_MAPS = 100
_MOST_WORKERS = 512


class _MetaDriveBase(DrivingEnv):
    git_url = "https://github.com/metadriverse/metadrive"
    libname = "metadrive"

    def __init__(
        self,
        build: Callable[[], Any],
        settings: MetaDriveOptions,
        time_limit: int | None,
        **kwargs: Any,
    ) -> None:
        if time_limit is not None:
            time_limit = _checks.integer("time_limit", time_limit, minimum=1)
        if kwargs.get("max_steps") is None:
            kwargs["max_steps"] = time_limit
        super().__init__(functools.partial(MetaDriveSimulator, build, settings), **kwargs)

    def _reset_rows(self, rows: Sequence[int], options: dict[str, Any]) -> None:
        super()._reset_rows(rows, check_reset_params(options))

    def render(self, size: int = 400, distance: float = 40.0, *, mode: str = "rgb_array") -> Any:
        """Returns a top-down uint8 picture of shape (*batch, size, size, 3).

        The ego is in the middle and faces up; `distance` is the metres to each edge.
        """
        size = _checks.integer("size", size, minimum=1, maximum=LARGEST_PICTURE)
        return self._present(self._pictures("render", size, number("distance", distance, 1)), mode)

    def rule_based_policy(self, tensordict: TensorDictBase) -> TensorDictBase:
        """Sets the action that MetaDrive's rule-based (IDM) driver would take now.

        It reads this env's state, and not the tensordict.
        """
        self._require_episode("drive")
        actions = torch.from_numpy(np.stack(self._call("advice")))
        return tensordict.set("action", actions.reshape(*self.batch_size, 2).to(self.device))


class MetaDriveWrapper(_MetaDriveBase):
    """Wraps a `metadrive.MetaDriveEnv` that you built, in this process.

    MetaDrive allows one such env at a time, in the main thread. The wrapper sets
    its `force_destroy`, without which episodes do not repeat.

    Args:
        env: The environment. Unknown attributes are forwarded to it.
        observation: "state" (the env's own), "birdeye" or "vectorized".
        time_limit: Truncates an episode after this many steps, if the env's own
            `horizon` has not.
        **kwargs: The options of `MetaDriveEnv` that are not MetaDrive's config.
    """

    def __init__(
        self, env: Any, *, observation: str = "state", time_limit: int | None = None, **kwargs: Any
    ) -> None:
        if not engine.is_procedural(env):
            raise TypeError(
                f"Expected a metadrive.MetaDriveEnv, got {type(env)}. Other driving envs "
                "need DriveEnvWrapper."
            )
        refuse_batch(kwargs, "MetaDriveEnv(num_envs=N)")
        settings = MetaDriveOptions.take(observation, kwargs)
        super().__init__(lambda: env, settings, time_limit, **kwargs)
        self._env = env

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        if any(self._rows.episodes):
            raise TypeError(
                "A MetaDriveWrapper cannot be copied or pickled once it has been reset, since its "
                "env then holds the engine. Use MetaDriveEnv, or pass a function that builds it."
            )
        return super().__reduce_ex__(protocol)


class MetaDriveEnv(_MetaDriveBase):
    """MetaDrive's procedural roads. Each env, or row of a batch, has a worker process.

    The action is steering (positive to the left) and throttle (negative brakes).
    `reset` takes `scenario`, `map`, `traffic_density` and `col_is_failure` for one episode.

    Args:
        observation: "state" (MetaDrive's vector), "birdeye" (a raster and the
            speed) or "vectorized" (lanes and poses in the ego's frame).
        traffic_density: Vehicles per 10 m of lane, from 0 to 1.
        map: A number of random blocks, or their letters, like "SCX".
        random_lane_num: Whether each scenario draws 2 or 3 lanes a side, or has 3.
        start_seed: The first scenario.
        num_scenarios: Each episode's seed picks one of this many scenarios.
        decision_repeat: Physics ticks of 0.02 s per step.
        time_limit: Truncates an episode after this many steps; None never does.
            `max_steps`, if given, takes its place.
        crash_penalty: Minus the reward for hitting a vehicle or an object.
        out_of_road_penalty: Minus the reward for leaving the road.
        speed_reward_weight: The reward per step at top speed.
        success_reward: The reward for reaching the goal.
        config: Further entries of MetaDrive's config, which override the above.
        **kwargs: `costs` (names and functions of a `DrivingStep`; by default the
            built-in ones), `cost_weight` (the multiple of their sum that the reward
            loses; 0), `view_distance` (40 m), `raster_size` (84), `history` (10
            steps), `max_lanes` (64), `max_vehicles` (16), `replay_dir`,
            `replay_format`, and what all envs share, such as `seed` and `num_envs`.
    """

    _one_simulator_per_worker = True

    def __init__(
        self,
        *,
        observation: str = "state",
        traffic_density: float = 0.1,
        map: int | str = 3,
        random_lane_num: bool = False,
        start_seed: int = 0,
        num_scenarios: int = 100,
        decision_repeat: int = 5,
        time_limit: int | None = 1000,
        crash_penalty: float = 5.0,
        out_of_road_penalty: float = 5.0,
        speed_reward_weight: float = 0.1,
        success_reward: float = 10.0,
        config: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        settings = MetaDriveOptions.take(observation, kwargs)
        for name in ("num_envs", "num_workers"):
            if kwargs.get(name):
                _checks.integer(name, kwargs[name], minimum=1, maximum=_MOST_WORKERS)
        if config and not hasattr(config, "keys"):  # MetaDrive's own Config is no Mapping.
            raise ValueError(f"config must be a dict of MetaDrive's settings, got {config!r}.")
        crash_penalty = number("crash_penalty", crash_penalty)
        arguments = {
            "traffic_density": check_density(traffic_density),
            "map": check_map(map),
            "random_lane_num": _checks.flag("random_lane_num", random_lane_num),
            "start_seed": start_seed,
            "num_scenarios": num_scenarios,
            "decision_repeat": decision_repeat,
            "crash_vehicle_penalty": crash_penalty,
            "crash_object_penalty": crash_penalty,
            "out_of_road_penalty": number("out_of_road_penalty", out_of_road_penalty),
            "speed_reward": number("speed_reward_weight", speed_reward_weight),
            "success_reward": number("success_reward", success_reward),
        }
        merged = check_config({**arguments, **(config or {})})
        merged.setdefault("store_map", merged["num_scenarios"] <= _MOST_STORED_MAPS)
        build = functools.partial(engine.build, merged, lidar=observation == "state")
        super().__init__(build, settings, time_limit, **kwargs)
