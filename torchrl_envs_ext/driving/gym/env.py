"""The TorchRL envs for Gym and Gymnasium driving envs."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from torchrl.envs import EnvBase

from torchrl_envs_ext.driving.env import DrivingEnv, refuse_batch
from torchrl_envs_ext.driving.gym.observations import MaxLengths, check_max_lengths
from torchrl_envs_ext.driving.gym.simulator import GymSimulator

__all__ = ["DriveEnv", "DriveEnvWrapper"]


class DriveEnv(DrivingEnv):
    """Builds a Gym or Gymnasium driving env, or a batch of them in workers.

    Observations are float32 with images channels-first; a dict's keys go at the root.
    `reset(**params)` reaches the env's `reset`, as keywords or as its `options`.

    Args:
        factory: Returns a new env, whose `step` gives four or five values.
        observation_space: Replaces the env's own, and may leave keys out. If neither
            is declared, one reset shows the shapes.
        action_space: Replaces the env's own.
        reset_params: The parameters of any reset that is given none.
        max_lengths: The greatest length of each observation whose first axis varies.
            It is padded with zeros, beside a key that ends in "_mask". DI-drive's
            `waypoint_list` and `direction_list` are padded unless given None.
        **kwargs: `replay_dir` (a folder for one video per episode), `replay_format`
            ("gif" or "mp4"), and what all envs share, such as `seed` and `num_envs`.
    """

    def __init__(
        self,
        factory: Callable[[], Any],
        *,
        observation_space: Any = None,
        action_space: Any = None,
        reset_params: Mapping[str, Any] | None = None,
        max_lengths: MaxLengths | None = None,
        **kwargs: Any,
    ) -> None:
        if not callable(factory):
            raise TypeError(
                f"DriveEnv takes a function that builds an env, got {type(factory)}. "
                "For an env that is already built, use DriveEnvWrapper."
            )
        if reset_params and not hasattr(reset_params, "keys"):  # A ConfigDict is no Mapping.
            raise ValueError(f"reset_params must be a dict for reset(), got {reset_params!r}.")
        simulator = functools.partial(
            GymSimulator,
            factory,
            observation_space=observation_space,
            action_space=action_space,
            reset_params=dict(reset_params or {}),
            max_lengths=check_max_lengths(max_lengths),
        )
        super().__init__(simulator, **kwargs)
        self._env = getattr(self._local_simulator, "env", None)

    def _make_specs(self, env: None) -> None:
        discrete = [f for f in self._layout.actions.values() if f.dtype is np.int64]
        if not self.categorical_actions and discrete and not any(f.choices for f in discrete):
            warnings.warn(
                "categorical_actions=False makes only Discrete and MultiBinary actions one-hot, "
                "and this env has none. Leave it out, or use a Tuple of Discrete spaces.",
                stacklevel=2,
            )
        super()._make_specs(env)

    def render(self, *, mode: str = "rgb_array") -> Any:
        """Returns the env's own picture, as uint8 of shape (*batch, height, width, 3)."""
        return self._present(self._pictures("render"), mode)


class DriveEnvWrapper(DriveEnv):
    """Wraps a Gym or Gymnasium driving env that you built.

    Args:
        env: The environment. Unknown attributes are forwarded to it.
        **kwargs: Those of `DriveEnv`, but for `num_envs` and `num_workers`.
    """

    def __init__(self, env: Any, **kwargs: Any) -> None:
        if isinstance(env, EnvBase):
            raise TypeError(f"Expected a Gym env, but {type(env).__name__} is already TorchRL's.")
        refuse_batch(kwargs, "DriveEnv(factory, num_envs=N)")
        super().__init__(lambda: env, **kwargs)
