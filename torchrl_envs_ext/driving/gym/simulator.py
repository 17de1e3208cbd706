"""A Gym or Gymnasium env behind the simulator protocol."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from torchrl_envs_ext.driving.gym import spaces
from torchrl_envs_ext.driving.gym.observations import Observations
from torchrl_envs_ext.driving.gym.resets import Resets, parameters
from torchrl_envs_ext.driving.metadrive import engine
from torchrl_envs_ext.driving.outcomes import flagged
from torchrl_envs_ext.driving.replay import Replay
from torchrl_envs_ext.driving.simulator import DrivingSimulator
from torchrl_envs_ext.protocol import Arrays, Ending, Field, Key


class GymSimulator(DrivingSimulator):
    """Plays an env of any generation of the Gym API."""

    def __init__(
        self,
        factory: Callable[[], Any],
        replay: Replay | None,
        *,
        observation_space: Any,
        action_space: Any,
        reset_params: Mapping[str, Any],
        max_lengths: Mapping[spaces.Path, int | None],
    ) -> None:
        super().__init__(replay)
        self.env = env = factory()
        for method in ("reset", "step"):
            if not callable(getattr(env, method, None)):
                raise TypeError(f"Expected a Gym env, but {type(env)} has no {method}().")
        inner = getattr(env, "unwrapped", env)
        self._metadrive = inner if engine.is_metadrive(inner) else None
        if self._metadrive:
            engine.make_repeatable(inner)
        self.fps = (getattr(env, "metadata", None) or {}).get("render_fps") or self.fps
        self._reset_params, self._reset = reset_params, Resets(env)
        if action_space is None:
            action_space = getattr(env, "action_space", None)
        if not spaces.is_declared(action_space):
            raise ValueError(
                f"{type(env).__name__} declares no action space. Pass action_space=, such as "
                "Dict(steer=Box(-1, 1, ()), throttle=Box(0, 1, ()), brake=Box(0, 1, ()))."
            )
        self._action_space = action_space
        if observation_space is None:
            observation_space = getattr(env, "observation_space", None)
        self._observation_space = observation_space
        if spaces.is_declared(observation_space):
            self._observations = Observations(observation_space, max_lengths)
        else:
            self.start(0, {})
            self._observations = Observations(self._observation, max_lengths)

    def fields(self) -> tuple[Mapping[Key, Field], Mapping[Key, Field]]:
        return self._observations.fields, spaces.action_fields(self._action_space)

    def why_unrepeatable(self) -> str | None:
        if self._metadrive:
            return engine.why_unrepeatable(self._metadrive)
        return self._reset.why_unrepeatable()

    def start(self, seed: int, params: dict[str, Any]) -> None:
        params = params or dict(self._reset_params)
        if self._metadrive:
            with engine.no_download(self._metadrive):
                result = self._reset(engine.scenario_of(self._metadrive, seed), params)
        else:
            result = self._reset(seed, params)
        self._had_collided = False
        self._observation = result[0] if self._has_info(result) else result

    def _has_info(self, result: Any) -> bool:
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
            return False
        # The observation may itself be a pair whose second part is a dict.
        parts = getattr(self._observation_space, "spaces", None)
        return not isinstance(parts, tuple | list) or isinstance(result[0], tuple | list)

    def drive(self, actions: Arrays) -> tuple[float, Ending, Mapping[str, Any]]:
        result = self.env.step(spaces.load_action(self._action_space, actions))
        if len(result) == 5:
            self._observation, reward, terminated, truncated, info = result
        elif len(result) == 4:
            self._observation, reward, done, info = result
            # DI-drive's flag stays up after a collision that did not end the episode.
            collided = flagged(info, "collided")
            decided = flagged(info, "success") or (collided and not self._had_collided)
            self._had_collided = collided
            truncated = done and flagged(info, "timeout") and not decided
            terminated = done and not truncated
        else:
            raise ValueError(f"The env's step() must return 4 or 5 values, got {len(result)}.")
        ending = Ending(bool(terminated) + 2 * bool(truncated))
        return float(np.asarray(reward).item()), ending, info

    def show(self, out: Arrays) -> None:
        self._observations.store(self._observation, out)

    def render(self) -> np.ndarray:
        picture = None
        if self._metadrive:
            picture = engine.picture(self._metadrive)
        elif hasattr(self.env, "render"):
            takes_mode = "mode" in parameters(self.env, "render")[0]
            picture = self.env.render(mode="rgb_array") if takes_mode else self.env.render()
        array = np.asarray(picture)
        if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3:
            got = "None" if picture is None else f"{array.dtype} {array.shape}"
            raise ValueError(
                f"The env's render() must return a uint8 RGB picture, got {got}. For Gymnasium, "
                'build the env with render_mode="rgb_array"; for DI-drive, configure `visualize`.'
            )
        return array

    def close(self) -> None:
        try:
            super().close()
        finally:
            if self._metadrive:
                engine.close(self._metadrive)
            elif hasattr(self.env, "close"):
                self.env.close()
