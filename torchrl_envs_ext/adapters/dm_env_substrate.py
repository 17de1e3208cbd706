"""A stand-in for stock Melting Pot's `Substrate`."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import dm_env
import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase

from torchrl_envs_ext import _checks
from torchrl_envs_ext.adapters import _games
from torchrl_envs_ext.meltingpot.keys import PLAYERS, VARIANT, WORLD
from torchrl_envs_ext.meltingpot.observing.events import Event
from torchrl_envs_ext.saving.snapshot import Snapshot

__all__ = ["DMEnvSubstrate"]

_GROUP = "agents"
_NOT_STOCKS = (*_games.OF_TORCHRL, "events", "float_dtype", "group_map")


@dataclasses.dataclass(frozen=True)
class Observables:
    """Streams of `reactivex`: each step's actions, each timestep, and each `(name, values)`."""

    action: Any
    timestep: Any
    events: Any


class DMEnvSubstrate(dm_env.Environment):
    """Takes and gives lists, with one entry for each player. See `dm_env_substrate`.

    Attributes:
        torchrl_env: The env underneath, for `action_names`, `state_dict()` and the like.
    """

    def __init__(self, name: Any, **options: Any) -> None:
        _games.refuse(options, _NOT_STOCKS, "a Substrate has stock's keys and types")
        _games.refuse(options, _games.OF_BATCHES, "a Substrate is one game")
        env, self._rewards = _games.build(name, options)
        self.torchrl_env = env
        self._players = range(len(env.agent_names))
        fields = env._layout.observations
        self._own = {key[1]: f for key, f in fields.items() if key[0] == PLAYERS}
        self._shared = {key[1]: f for key, f in fields.items() if key[0] == WORLD}
        self._running = False
        self._streams: Observables | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_running": False, "_streams": None}  # A copy has no episode.

    def reset(self, *, seed: int | None = None, variant: int | None = None) -> dm_env.TimeStep:
        """Starts the next episode, or the first of `seed`."""
        data = self.torchrl_env.reset(seed=seed, variant=variant)
        self._rewards.restart()
        return self._emit(dm_env.StepType.FIRST, np.zeros(len(self._players)), data)

    def snapshot(self) -> Snapshot:
        """Returns the present moment, for `restore`."""
        return self._rewards.snapshot()

    def restore(self, snapshot: Snapshot, reseed: bool = False) -> dm_env.TimeStep:
        """Goes back to a snapshot. Its timestep has no rewards, and goes to no observable."""
        data = self._rewards.restore(snapshot, None, reseed)
        kind = _kind(data) if self.torchrl_env.num_cycles else dm_env.StepType.FIRST
        return self._timestep(kind, np.zeros(len(self._players)), data)

    def step(self, action: Sequence[int]) -> dm_env.TimeStep:
        """Plays one action for each player. With no episode under way, it starts one."""
        if not self._running:
            self._announce("action", [action])
            return self.reset()
        chosen = TensorDict({(_GROUP, "action"): torch.from_numpy(np.array(action))})
        data = self.torchrl_env._step(chosen)
        self._announce("action", [action])
        self._rewards.shape(data)
        return self._emit(_kind(data), data.get((_GROUP, "reward")).numpy()[:, 0], data)

    def _timestep(self, kind: dm_env.StepType, paid: np.ndarray, data: TensorDictBase) -> Any:
        self._running = not kind.last()
        # As in stock, the discount is 0 at both ends of an episode.
        discount = float(kind.mid() or bool(data.get("truncated", False)))
        rewards = [paid[player, ...] for player in self._players]
        return dm_env.TimeStep(kind, rewards, discount, self._by_player(data))

    def _emit(self, kind: dm_env.StepType, paid: np.ndarray, data: TensorDictBase) -> Any:
        timestep = self._timestep(kind, paid, data)
        if self._streams:
            self._announce("timestep", [timestep])
            self._announce("events", self.events())
        return timestep

    def _by_player(self, data: TensorDictBase) -> list[dict[str, np.ndarray]]:
        seen = data.get((_GROUP, PLAYERS))
        own = {name: seen.get(name).numpy().reshape(f.shape) for name, f in self._own.items()}
        shared = {
            _stock_name(name): data.get(name).numpy().reshape(field.shape)
            for name, field in self._shared.items()
        }
        return [{name: a[i, ...] for name, a in own.items()} | shared for i in self._players]

    def observation(self) -> list[dict[str, np.ndarray]]:
        """Returns the present observations again."""
        return self._by_player(self.torchrl_env.observe())

    def events(self) -> list[Event]:
        """Returns the last step's events."""
        return self.torchrl_env.events()

    def observation_spec(self) -> list[dict[str, dm_env.specs.Array]]:
        forms = {name: (field.shape[1:], field.dtype) for name, field in self._own.items()}
        forms |= {_stock_name(name): (f.shape, f.dtype) for name, f in self._shared.items()}
        specs = {name: dm_env.specs.Array(*form, name) for name, form in forms.items()}
        return [dict(specs) for _ in self._players]

    def action_spec(self) -> tuple[dm_env.specs.DiscreteArray, ...]:
        spec = dm_env.specs.DiscreteArray(len(self.torchrl_env.action_names), np.int64, "action")
        return (spec,) * len(self._players)

    def reward_spec(self) -> list[dm_env.specs.Array]:
        return [dm_env.specs.Array((), np.float64, "REWARD") for _ in self._players]

    def observables(self) -> Observables:
        """Returns the streams that stock's evaluation tools subscribe to."""
        if self._streams is None:
            subject = _checks.require("reactivex", "observables").Subject
            self._streams = Observables(subject(), subject(), subject())
        return self._streams

    def _announce(self, stream: str, items: Sequence[Any]) -> None:
        for item in items if self._streams else ():
            getattr(self._streams, stream).on_next(item)

    def close(self) -> None:
        self.torchrl_env.close()
        for stream in vars(self._streams).values() if self._streams else ():
            stream.on_completed()


def _kind(stepped: TensorDictBase) -> dm_env.StepType:
    return dm_env.StepType.LAST if stepped.get("done") else dm_env.StepType.MID


def _stock_name(name: str) -> str:
    return name if (WORLD, name) == VARIANT else f"WORLD.{name}"
