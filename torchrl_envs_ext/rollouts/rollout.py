"""`env.rollout` for its usual arguments."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from tensordict import TensorDictBase

from torchrl_envs_ext._compat import compatible_policy, plain_entries
from torchrl_envs_ext.rollouts.loop import RolloutLoop
from torchrl_envs_ext.rollouts.recording import large_entries

OPTIONS = frozenset(
    {"auto_reset", "break_when_any_done", "return_contiguous", "tensordict", "trust_policy"}
)
_MOST_BYTES_AHEAD = 2**32
"""`max_steps` may be a mere bound, far beyond the episode's end and the machine's memory."""


def is_usual(max_steps: Any, options: dict[str, Any]) -> bool:
    given = options.get("tensordict")
    starts = options.get("auto_reset", True) if given is None else plain_entries(given) is not None
    counted = isinstance(max_steps, int | np.integer) and max_steps > 0
    return bool(starts and counted) and options.keys() <= OPTIONS


def rollout(
    env: Any,
    max_steps: int,
    policy: Any,
    *,
    auto_reset: bool = True,
    break_when_any_done: bool | None = None,
    return_contiguous: bool | None = False,
    tensordict: TensorDictBase | None = None,
    trust_policy: bool = False,
) -> TensorDictBase:
    stops = break_when_any_done is None or break_when_any_done
    policy = env.rand_action if policy is None else compatible_policy(policy, env, trust_policy)
    data = env.reset(tensordict) if auto_reset else env.maybe_reset(tensordict)
    loop = RolloutLoop(env, policy, data, max_steps, _storage(env, max_steps, stops))
    for left in reversed(range(max_steps)):
        if (chosen := loop.policy(data)) is not data:
            data.update(chosen)
        if left and not stops:
            step, data, _ = loop.advance(data)
            loop.recording.keep(step)
            continue
        step = loop.record(env.step, data)
        loop.recording.keep(step)
        if not left or env._any_ended():
            break
        data = env._step_mdp(step)
    result = loop.recording.stack(dense=return_contiguous is None or return_contiguous)
    return result.refine_names(..., "time")


def _storage(env: Any, length: int, stops: bool) -> dict[Any, Any]:
    dim, specs = len(env.batch_size), large_entries(env)
    size = length * sum(math.prod(spec.shape) * spec.dtype.itemsize for spec in specs.values())
    remote = env.device is not None and env.device.type != "cpu"
    if remote or (stops and size > _MOST_BYTES_AHEAD):
        return {}
    return {
        path: env._rollout_pool.take(path, (*s.shape[:dim], length, *s.shape[dim:]), s.dtype)
        for path, s in specs.items()
    }
