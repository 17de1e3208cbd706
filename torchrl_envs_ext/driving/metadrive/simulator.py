"""MetaDrive behind the simulator protocol."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from torchrl_envs_ext.driving.metadrive import engine
from torchrl_envs_ext.driving.metadrive.costs import DrivingStep
from torchrl_envs_ext.driving.metadrive.settings import MetaDriveOptions, number
from torchrl_envs_ext.driving.metadrive.surroundings import Surroundings
from torchrl_envs_ext.driving.metadrive.views import VIEWS
from torchrl_envs_ext.driving.replay import Replay
from torchrl_envs_ext.driving.simulator import SCALAR, DrivingSimulator
from torchrl_envs_ext.protocol import Arrays, Ending, Field, Key

_STUCK_WITHIN_METRES = 1.0
_STUCK_AFTER_SECONDS = 10.0
_INFO = {
    "velocity": SCALAR,
    "steering": SCALAR,
    "goal_reached": Field((1,), np.bool_, choices=2),
    "route_completion": SCALAR,
    "scenario": Field((), np.int64),
}


class MetaDriveSimulator(DrivingSimulator):
    """Plays a `metadrive.MetaDriveEnv`, or a subclass, with continuous controls."""

    def __init__(
        self, build: Callable[[], Any], settings: MetaDriveOptions, replay: Replay | None
    ) -> None:
        super().__init__(replay)
        self.env = env = build()
        self._settings, config = settings, env.config
        if config["is_multi_agent"]:
            raise ValueError("MetaDrive's multi-agent envs are not supported: it must be one car.")
        if config["discrete_action"] or config["image_observation"]:
            raise ValueError(
                "MetaDrive with discrete actions or cameras needs DriveEnvWrapper or DriveEnv."
            )
        self._scenarios = engine.ScenarioResetter(env)
        self._seconds = config["physics_world_step_size"] * config["decision_repeat"]
        self.fps = 1 / self._seconds
        view = VIEWS.get(settings.observation)
        self._view = view(settings) if view else None

    def fields(self) -> tuple[Mapping[Key, Field], Mapping[Key, Field]]:
        if self._view:
            observations = dict(self._view.fields)
        else:
            space = self.env.observation_space
            observations = {("observation",): Field(space.shape, np.float32, space.low, space.high)}
        observations.update({("info", name): field for name, field in _INFO.items()})
        observations.update({("costs", name): SCALAR for name in self._settings.cost_functions})
        return observations, {("action",): Field((2,), np.float32, -1, 1)}

    def why_unrepeatable(self) -> str | None:
        return engine.why_unrepeatable(self.env)

    def start(self, seed: int, params: dict[str, Any]) -> None:
        self._state, self._info = self._scenarios.reset(seed, params)
        self._ego = ego = self.env.agent
        self._speeds, self._headings = (float(ego.speed),) * 4, (float(ego.heading_theta),) * 4
        self._costs = dict.fromkeys(self._settings.cost_functions, 0.0)
        self._scene = Surroundings(self.env, self._settings.history) if self._view else None
        self._anchor, self._still_frames = tuple(ego.position), 0
        self._driver: Any = None
        self._advice: np.ndarray | None = None

    def drive(self, actions: Arrays) -> tuple[float, Ending, Mapping[str, Any]]:
        self._state, reward, terminated, truncated, info = self.env.step(
            actions["action",].tolist()
        )
        ego = self._ego
        self._info, self._advice = info, None
        self._speeds = (*self._speeds[1:], float(ego.speed))
        self._headings = (*self._headings[1:], float(ego.heading_theta))
        if self._scene:
            self._scene.record()
        self._still_frames += 1  # By distance, since a braked car's speed jitters.
        if math.dist(ego.position, self._anchor) > _STUCK_WITHIN_METRES:
            self._anchor, self._still_frames = tuple(ego.position), 0
        flags = {
            **info,
            # MetaDrive counts touching the centre line as leaving the road.
            "wrong_direction": ego.on_yellow_continuous_line and info["out_of_road"],
            "stuck": self._still_frames >= round(_STUCK_AFTER_SECONDS * self.fps),
        }
        reward -= self._settings.cost_weight * self._charge(ego, info)
        return reward, Ending(bool(terminated) + 2 * bool(truncated)), flags

    def _charge(self, ego: Any, info: Mapping[str, Any]) -> float:
        touches = bool(ego.on_broken_line), bool(ego.crash_vehicle)
        step = DrivingStep(self._seconds, self._speeds, self._headings, *touches, info, ego)
        total = 0.0
        for name, function in self._settings.cost_functions.items():
            value = function(step)
            value = float(value) if isinstance(value, bool | np.bool_) else value
            cost = number(f"The result of the cost {name!r}", value)
            self._costs[name] += cost
            total += cost
        return total

    def show(self, out: Arrays) -> None:
        if self._view and self._scene:
            self._view.show(self._scene, out)
        else:
            out["observation",][...] = self._state
        info = self._info
        out["info", "velocity"][...] = self._speeds[-1]
        out["info", "steering"][...] = abs(info["steering"])
        out["info", "goal_reached"][...] = info["arrive_dest"]
        out["info", "route_completion"][...] = self._ego.navigation.route_completion
        out["info", "scenario"][...] = info["env_seed"]
        for name, cost in self._costs.items():
            out["costs", name][...] = cost
            self._costs[name] = 0.0  # They add up over skipped frames.

    def render(self, size: int = 400, distance: float = 40.0) -> np.ndarray:
        from torchrl_envs_ext.driving.metadrive import drawing  # Needs MetaDrive's OpenCV.

        return drawing.picture(self._scene or Surroundings(self.env, 1), size, distance)

    def advice(self) -> np.ndarray:
        """Returns what MetaDrive's rule-based driver would do now."""
        from metadrive.policy.idm_policy import IDMPolicy

        if self._driver is None:
            ego = self._ego  # Seeded as MetaDrive seeds its `agent_policy`.
            self._driver = IDMPolicy(ego, self.env.engine.get_policy(ego.name).random_seed)
        if self._advice is None:  # Its controllers have memory: ask once a frame.
            self._advice = np.clip(self._driver.act(), -1, 1).astype(np.float32)
        return self._advice

    def close(self) -> None:
        try:
            super().close()
        finally:
            engine.close(self.env)
