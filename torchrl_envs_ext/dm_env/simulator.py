"""A `dm_env.Environment` behind the simulator protocol."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from torchrl_envs_ext import _keys
from torchrl_envs_ext.dm_env import fields
from torchrl_envs_ext.protocol import Arrays, Ending, Episode, Key, Layout, Simulator

# Where dm_control tasks and bsuite environments keep their generators.
_GENERATORS = (("task", "random"), ("random_state",), ("_rng",), ("raw_env", "_rng"))


def _takes_seed(function: Callable[..., Any]) -> bool:
    try:
        return "seed" in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False


def _generators(env: Any) -> list[np.random.RandomState]:
    found = (
        functools.reduce(lambda owner, name: getattr(owner, name, None), path, env)
        for path in _GENERATORS
    )
    return list({id(g): g for g in found if isinstance(g, np.random.RandomState)}.values())


def _pick(nest: Any, path: tuple[Any, ...]) -> Any:
    return functools.reduce(operator.getitem, path, nest)


class DMSimulator(Simulator):
    """Plays an environment, and seeds it per episode by whatever means it has.

    Args:
        factory: Builds the environment. If it has a `seed` argument, it is
            called again for each episode.
        keep_generator: Leaves the environment's own generator alone until
            `take_over_seeding` is called.
    """

    def __init__(self, factory: Callable[..., Any], keep_generator: bool = False) -> None:
        self._factory, self._seeding = factory, not keep_generator
        self._rebuilds = _takes_seed(factory)
        self.env = factory(seed=0) if self._rebuilds else factory()
        for method in ("reset", "step", "observation_spec", "action_spec", "reward_spec"):
            if not callable(getattr(self.env, method, None)):
                raise TypeError(
                    f"Expected a dm_env.Environment, but {type(self.env)} has no {method}()."
                )
        observed = self.env.observation_spec()
        root: Key = () if isinstance(observed, Mapping) else ("observation",)
        self._action_spec = self.env.action_spec()
        leaves = list(fields.leaves(observed, root))
        keys = _keys.clear_of_root([key for key, _, _ in leaves])
        self._observed = [(key, *leaf[1:]) for key, leaf in zip(keys, leaves, strict=True)]
        self._paid = list(fields.leaves(self.env.reward_spec(), ("reward",)))

    def layout(self) -> Layout:
        acted = fields.leaves(self._action_spec, ("action",))
        actions = {key: fields.to_action_field(spec) for key, _, spec in acted}
        observations, rewards = (
            {key: fields.to_field(spec) for key, _, spec in group}
            for group in (self._observed, self._paid)
        )
        return Layout(observations, actions, rewards, {"seedable": self._seedable()})

    def _seedable(self) -> bool:
        env = self.env
        has_method = callable(getattr(env, "seed", None))
        return self._rebuilds or _takes_seed(env.reset) or has_method or bool(_generators(env))

    def take_over_seeding(self) -> None:
        self._seeding = True

    def reset(self, episode: Episode, **options: Any) -> None:
        if self._rebuilds:
            previous, self.env = self.env, self._factory(seed=episode.seed)
            previous.close()
        elif self._seeding and _takes_seed(self.env.reset):
            options = {"seed": episode.seed, **options}
        elif self._seeding and callable(getattr(self.env, "seed", None)):
            self.env.seed(episode.seed)
        elif self._seeding:
            for offset, generator in enumerate(_generators(self.env)):
                generator.seed([episode.seed, offset])
        result = self.env.reset(**options)
        self._timestep = result if hasattr(result, "step_type") else result[0]

    def step(self, actions: Arrays, rewards: Arrays) -> Ending:
        action = fields.rebuild(
            self._action_spec, ("action",), lambda key, spec: fields.load(actions[key], spec)[()]
        )
        self._timestep = timestep = self.env.step(action)
        if timestep.reward is not None:
            for key, path, _ in self._paid:
                value, total = _pick(timestep.reward, path), rewards[key]
                if value is not None:
                    np.add(total, np.reshape(value, total.shape), total, casting="unsafe")
        if not timestep.last():
            return Ending.NONE
        return Ending.TRUNCATED if _positive(timestep.discount) else Ending.TERMINATED

    def observe(self, out: Arrays) -> None:
        for key, path, spec in self._observed:
            fields.store(_pick(self._timestep.observation, path), spec, out[key], key)

    def close(self) -> None:
        self.env.close()


def _positive(discount: Any) -> bool:
    if isinstance(discount, Mapping | tuple | list):
        return any(_positive(child) for _, _, child in fields.children(discount))
    return discount is not None and bool(np.any(np.asarray(discount) > 0))
