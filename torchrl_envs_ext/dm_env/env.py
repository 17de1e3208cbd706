"""The TorchRL envs for dm_env."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from torchrl_envs_ext.core.env import SimulatorEnv
from torchrl_envs_ext.dm_env.simulator import DMSimulator


class _DMBase(SimulatorEnv):
    git_url = "https://github.com/google-deepmind/dm_env"
    libname = "dm_env"

    def __init__(self, factory: Callable[[], DMSimulator], **kwargs: Any) -> None:
        super().__init__(factory, **kwargs)
        if kwargs.get("seed") is not None:
            self._restart_streams(kwargs["seed"], False)

    def _restart_streams(self, seed: int, static: bool) -> None:
        if not self._layout.info["seedable"]:
            warnings.warn(
                "This dm_env environment has no way to be seeded, so the seed has no effect. "
                "Use DMEnv with a factory that takes a `seed` argument.",
                stacklevel=3,
            )
        super()._restart_streams(seed, static)


class DMEnvWrapper(_DMBase):
    """Wraps a `dm_env.Environment` that you built.

    A mapping's keys go at the root, anything else under "observation". LAST with
    discount 0 is terminated; with a positive discount, truncated. Until it is given
    a seed, the wrapper leaves the environment's own generator alone.

    Args:
        env: The environment. Unknown attributes are forwarded to it.
        categorical_actions: Whether discrete actions are indices, or one-hot.
        **kwargs: `seed`, `device`, `max_steps`, `frame_skip`, `float_dtype`.
    """

    def __init__(self, env: Any, *, categorical_actions: bool = True, **kwargs: Any) -> None:
        if callable(env) and (isinstance(env, type) or not hasattr(env, "step")):
            raise TypeError("DMEnvWrapper takes a built environment. Use DMEnv(factory) instead.")
        if kwargs.get("num_envs") is not None or kwargs.get("num_workers"):
            raise ValueError("One environment cannot be batched. Use DMEnv(factory, num_envs=N).")
        factory = functools.partial(DMSimulator, lambda: env, keep_generator=True)
        super().__init__(factory, categorical_actions=categorical_actions, **kwargs)
        self._env = env

    def _restart_streams(self, seed: int, static: bool) -> None:
        self._call("take_over_seeding")
        super()._restart_streams(seed, static)


class DMEnv(_DMBase):
    """Builds one dm_env environment, or a batch of them in workers.

    Args:
        factory: Returns a new `dm_env.Environment`. If it has a `seed` argument, it
            is called for each episode, with that episode's seed.
        **kwargs: The arguments that all envs share, such as `seed` and `num_envs`.
    """

    def __init__(self, factory: Callable[..., Any], **kwargs: Any) -> None:
        if not callable(factory):
            raise TypeError(
                f"DMEnv takes a function that builds an environment, got {type(factory)}. "
                "For an environment that is already built, use DMEnvWrapper."
            )
        super().__init__(functools.partial(DMSimulator, factory), **kwargs)
        self._follow_simulator()

    def _follow_simulator(self) -> None:
        self._env = getattr(self._local_simulator, "env", None)

    def _reset_rows(self, rows: Sequence[int], options: dict[str, Any]) -> None:
        super()._reset_rows(rows, options)
        self._follow_simulator()  # A factory that takes a seed has built a new environment.
