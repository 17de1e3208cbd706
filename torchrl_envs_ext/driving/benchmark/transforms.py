"""Lets an env's method play through the `TransformedEnv` on which it was called."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from torchrl.envs import EnvBase, TransformedEnv

Result = TypeVar("Result")


class ThroughTransforms(Generic[Result]):
    """Decorates a method, whose first argument is then the env that was asked for it.

    A `TransformedEnv` forwards unknown attributes to its base env, and leaves no mark on it.
    Several may share one base, so only the call stack tells which of them is asking.
    """

    def __init__(self, method: Callable[..., Result]) -> None:
        self._method = method

    def __get__(self, env: Any, owner: type | None = None) -> Callable[..., Result]:
        if env is None:
            return self._method
        frame = inspect.currentframe()
        while frame and (frame := frame.f_back) and frame.f_code.co_name == "__getattr__":
            asking = frame.f_locals.get("self")
            if isinstance(asking, TransformedEnv) and asking.base_env is env:
                env = asking
        return types.MethodType(self._method, env)


def untransformed(env: EnvBase) -> Any:
    while isinstance(env, TransformedEnv):
        env = env.base_env
    return env
