"""Turns a step's TensorDict into the next step's input, faster than TorchRL's general code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from tensordict import TensorDict, TensorDictBase

from torchrl_envs_ext._compat import plain_entries, trusted_tensordict

_TAKE, _DROP = "take", "drop"


class _Unusual(Exception):
    pass


class FastStepMDP:
    """Equals `general`, an env's `step_mdp`, and calls it for all but plain TensorDicts."""

    def __init__(self, env: Any, general: Callable[[TensorDictBase], TensorDictBase]) -> None:
        self.general = general
        self._plan: dict[str, Any] = {"next": _DROP}
        taken = [*env.observation_spec.keys(True, True), *env.done_keys]
        for keys, verb in (([*env.reward_keys, *env.reset_keys], _DROP), (taken, _TAKE)):
            for key in keys:
                *path, name = (key,) if isinstance(key, str) else key
                node = self._plan
                for part in path:
                    node = node.setdefault(part, {})
                node[name] = verb

    def __call__(self, tensordict: TensorDictBase) -> TensorDictBase:
        try:
            return _merge(tensordict, _entries(tensordict)["next"], self._plan)
        except (KeyError, _Unusual):
            return self.general(tensordict)


def _entries(tensordict: Any) -> dict[str, Any]:
    entries = plain_entries(tensordict)
    if entries is None:
        raise _Unusual
    return entries


def _copy(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value
    if (entries := plain_entries(value)) is None:
        return value.copy()
    copied = {name: _copy(inner) for name, inner in entries.items()}
    return trusted_tensordict(copied, value.batch_size, value.device)


def _merge(now: Any, after: Any, plan: dict[str, Any]) -> TensorDict:
    old, new, merged = _entries(now), _entries(after), {}
    for name, value in old.items():
        if name not in plan:
            merged[name] = _copy(value)
    for name, verb in plan.items():
        if verb is _TAKE and isinstance(new[name], torch.Tensor):
            merged[name] = new[name]
        elif isinstance(verb, dict):
            merged[name] = _merge(old[name], new[name], verb)
        elif verb is _TAKE:
            raise _Unusual
    if not merged:
        raise _Unusual
    return trusted_tensordict(merged, now.batch_size, now.device)
