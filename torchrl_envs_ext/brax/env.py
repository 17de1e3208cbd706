"""The TorchRL envs for Brax."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from torchrl_envs_ext._compat import classproperty
from torchrl_envs_ext.brax import library
from torchrl_envs_ext.brax.base import BraxBase

__all__ = ["BraxEnv", "BraxWrapper"]

_OURS = frozenset(inspect.getfullargspec(BraxBase.__init__).kwonlyargs)


class BraxWrapper(BraxBase):
    """Wraps a `brax.envs.Env` that you built, and batches it if given `num_envs`.

    The wrappers that `brax.envs.create` adds are taken off. Their batch size, episode
    length and action repeat become the defaults of `num_envs`, `episode_length` and
    `frame_skip`.

    Args:
        env: The environment. Unknown attributes are forwarded to it.
        **kwargs: The arguments of `BraxEnv`, but for `backend` and Brax's own.
    """

    def __init__(self, env: Any, **kwargs: Any) -> None:
        bare, settings = library.unwrap(env)
        if kwargs.get("batch_size") is not None:
            settings.pop("num_envs", None)
        super().__init__(functools.partial(library.compile_env, bare), **settings | kwargs)


class BraxEnv(BraxBase):
    """Builds a Brax env by name, and steps all its rows in one compiled call.

    Args:
        name: One of `BraxEnv.available_envs`. TorchRL calls it `env_name`.
        num_envs: If given, the batch size is `(num_envs,)`. `batch_size` gives any shape.
        episode_length: Truncates an episode after this many frames; None never does.
            `max_steps`, the other envs' name for it, takes its place if given.
        backend: "generalized", "positional", "spring" or "mjx"; None is the env's own.
        autoreset: What follows an episode's end. "normal": a fresh random start. "fast":
            the row's first state again. "envpool": a fresh start that takes the following
            step. "disabled": the row stays frozen until a reset with no mask.
        discount: Discounts the rewards that "episode_return" sums.
        requires_grad: Whether gradients flow through a step, to its action and to
            earlier steps. They pass through a further key, "state".
        **kwargs: `seed`, `device`, `frame_skip`, `truncate`, `float_dtype`,
            `action_bounds=(low, high)` in place of the actuators' ranges, and those of
            TorchRL's arguments that docs/brax.md lists. The rest go to Brax's constructor.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        num_envs: int | None = None,
        episode_length: int | None = 1000,
        backend: str | None = None,
        autoreset: str = "normal",
        discount: float = 1.0,
        requires_grad: bool = False,
        env_name: str | None = None,
        **kwargs: Any,
    ) -> None:
        if (name is None) == (env_name is None):
            raise TypeError("Give BraxEnv one name, as in BraxEnv('ant').")
        name = str(env_name if name is None else name)
        options = {key: kwargs.pop(key) for key in sorted(kwargs.keys() - _OURS)}
        if backend is not None:
            options["backend"] = backend
        super().__init__(
            functools.partial(library.build, name, options=options),
            num_envs=num_envs,
            episode_length=episode_length,
            autoreset=autoreset,
            discount=discount,
            requires_grad=requires_grad,
            **kwargs,
        )
        self.name = self.env_name = name

    @classproperty
    def available_envs(cls) -> list[str]:
        """The registered names; empty if Brax is not installed."""
        try:
            return library.names()
        except ImportError:
            return []
