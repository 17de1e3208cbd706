"""Tells a benchmark which `TransformedEnv` it is evaluated through.

A `TransformedEnv` forwards unknown attributes to its base env, which cannot tell who is asking,
and several may share one base. So each one around a benchmark gets an `evaluate` of its own, when
torch registers its base env.
"""

from __future__ import annotations

import functools
from typing import Any

from torch.nn.modules.module import register_module_module_registration_hook
from torchrl.envs import EnvBase, TransformedEnv


class EvaluatesThroughTransforms:
    """For an env with an `evaluate`."""

    _asking: EnvBase | None = None
    """The `TransformedEnv` whose `evaluate` is running."""


def _untransformed(env: Any) -> Any:
    while isinstance(env, TransformedEnv):
        env = env.base_env
    return env


def _evaluate(env: TransformedEnv, *args: Any, **kwargs: Any) -> Any:
    base = _untransformed(env)
    vars(base)["_asking"] = env  # Plain assignment would make it a submodule.
    try:
        return base.evaluate(*args, **kwargs)
    finally:
        del vars(base)["_asking"]


def _give_evaluate(parent: Any, name: str, child: Any) -> None:
    wraps = isinstance(parent, TransformedEnv) and not hasattr(type(parent), "evaluate")
    if wraps and isinstance(_untransformed(child), EvaluatesThroughTransforms):
        vars(parent)["evaluate"] = functools.partial(_evaluate, parent)


register_module_module_registration_hook(_give_evaluate)
