"""What the adapters share: finding a game by name, and refusing options that they set."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import torchrl_envs_ext
from torchrl_envs_ext import _checks
from torchrl_envs_ext.adapters._rewards import Rewards
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.env import MeltingpotEnv
from torchrl_envs_ext.meltingpot.folders.reading import is_path

OF_TORCHRL = ("device", "categorical_actions", "batch_size", "group_done", "allow_done_after_reset")
OF_BATCHES = ("num_envs", "num_threads", "num_workers", "worker_timeout")


def env_class(name: Any) -> type[MeltingpotEnv]:
    """Returns the class that plays a substrate's name or config, or a scenario's name."""
    substrates = catalogue.substrates()
    if not isinstance(name, str) or name in substrates or is_path(name):
        return MeltingpotEnv
    scenario_env = torchrl_envs_ext.MeltingpotScenarioEnv
    _checks.one_of("substrate or scenario", name, [*substrates, *scenario_env.available_envs])
    return scenario_env


def build(name: Any, options: Mapping[str, Any]) -> tuple[MeltingpotEnv, Rewards]:
    """`options` are the env's, and "shaping"."""
    options = dict(options)
    shaping = options.pop("shaping", None)
    with contextlib.ExitStack() as undo:
        env = undo.enter_context(env_class(name)(name, **options))
        rewards = Rewards(env, shaping)
        undo.pop_all()
    return env, rewards


def refuse(options: Mapping[str, Any], names: Iterable[str], why: str) -> None:
    if given := [name for name in names if name in options]:
        raise ValueError(f"Leave out {', '.join(given)}: {why}.")
