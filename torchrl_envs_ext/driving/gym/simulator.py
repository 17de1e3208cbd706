"""A Gym or Gymnasium env behind the simulator protocol."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from torchrl_envs_ext.driving.gym import spaces
from torchrl_envs_ext.driving.metadrive import engine
from torchrl_envs_ext.driving.outcomes import flagged
from torchrl_envs_ext.driving.replay import Replay
from torchrl_envs_ext.driving.simulator import DrivingSimulator
from torchrl_envs_ext.protocol import Arrays, Ending, Field, Key


def _parameters(env: Any, method: str) -> tuple[set[str], bool]:
    """Returns the names that a method takes, and whether it takes any others."""
    parameters = inspect.signature(getattr(env, method)).parameters.values()
    names = {p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    others = any(p.kind is p.VAR_KEYWORD for p in parameters)
    if others and not names and hasattr(getattr(env, "env", None), method):
        return _parameters(env.env, method)  # A Gym wrapper, which passes everything on.
    return names, others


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
        self._reset_params = dict(reset_params)
        self._reset_takes = _parameters(env, "reset")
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
            self._observations = spaces.Observations(observation_space)
        else:
            self.start(0, {})
            self._observations = spaces.Observations(self._observation)

    def fields(self) -> tuple[Mapping[Key, Field], Mapping[Key, Field]]:
        return self._observations.fields, spaces.action_fields(self._action_space)

    def start(self, seed: int, params: dict[str, Any]) -> None:
        params = dict(params or self._reset_params)
        names, others = self._reset_takes
        if not others and (unknown := sorted(params.keys() - names)):
            if "options" not in names:
                raise TypeError(f"The env's reset() takes neither {unknown} nor `options`.")
            moved = {name: params.pop(name) for name in unknown}
            params["options"] = {**(params.get("options") or {}), **moved}
        if self._metadrive:
            with engine.no_download(self._metadrive):
                result = self.env.reset(seed=engine.scenario_of(self._metadrive, seed), **params)
        elif "seed" in names:
            result = self.env.reset(**{"seed": seed, **params})
        else:
            if callable(getattr(self.env, "seed", None)):
                self.env.seed(seed)
            result = self.env.reset(**params)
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
            decided = flagged(info, "success") or flagged(info, "collided")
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
            takes_mode = "mode" in _parameters(self.env, "render")[0]
            picture = self.env.render(mode="rgb_array") if takes_mode else self.env.render()
        array = np.asarray(picture)
        if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3:
            got = "None" if picture is None else f"{array.dtype} {array.shape}"
            raise ValueError(
                f"The env's render() must return a uint8 RGB picture, got {got}. For Gymnasium, "
                'build the env with render_mode="rgb_array".'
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
