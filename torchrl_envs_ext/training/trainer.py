"""Worlds, networks and their learner: all that a run's next batch depends on."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from tensordict import TensorDict

from torchrl_envs_ext import _compat
from torchrl_envs_ext.collecting.collector import Collector
from torchrl_envs_ext.collecting.state import collector_state_dict, load_collector_state_dict
from torchrl_envs_ext.meltingpot.keys import RAW_REWARD
from torchrl_envs_ext.meltingpot.rewards.measures import SocialMeasures
from torchrl_envs_ext.rollouts.loop import unwrap
from torchrl_envs_ext.training.actor import GROUP, Actor
from torchrl_envs_ext.training.actor_critics import ActorCritics
from torchrl_envs_ext.training.history import PlayerHistory
from torchrl_envs_ext.training.ppo import METRICS, Learner
from torchrl_envs_ext.training.settings import TrainingSettings

_USUAL_EPISODE = 1000


class Trainer:
    """Draws from torch's global generators.

    Args:
        env: A batch of `settings.num_envs` worlds, perhaps with shaped rewards.

    Attributes:
        frames: The steps that were learned from, summed over the worlds.
        policy: The networks as a `PlayerPolicy` or a `PlayerPopulation`, with the present weights.
    """

    def __init__(self, env: Any, settings: TrainingSettings, compile: bool = False) -> None:
        self._env, self._base, self._settings = env, unwrap(env)[0], settings
        places = [self._base.roles]
        if self._base.variant_weights:
            places = [game.roles for game in self._base._blueprint.games]
        roles = sorted({role for each in places for role in each})
        self._history = PlayerHistory(env)
        self.networks = ActorCritics(env, settings, roles, self._history.width)
        self.policy = self.networks.policies(places[0])
        self._actor = Actor(self.networks, self._base, places)
        self._learner = Learner(self.networks, self._history, settings, compile)
        size = settings.num_envs * settings.steps
        self._collector = Collector(env, self._actor, frames_per_batch=size, trust_policy=True)
        self._learner.centre(_compat.collector_carrier(self._collector))
        self._batches, self._measures, self.frames = iter(self._collector), SocialMeasures(), 0

    def advance(self) -> tuple[dict[str, float], TensorDict]:
        """Plays a batch and learns from it; returns its metrics, and the episodes that ended."""
        memory, batch = self._actor.memory, next(self._batches)
        metrics = dict(zip(METRICS, self._learner.learn(batch, memory, self.frames), strict=True))
        if not all(map(math.isfinite, metrics.values())):
            raise ValueError(
                f"The losses are no longer finite after {self.frames:,} frames. Check the game's "
                "rewards, or start a run with a lower lr. The last checkpoint is unharmed."
            )
        paid = batch["next", GROUP]
        reward = paid.get(RAW_REWARD, paid["reward"]).mean().item()
        episodes = self._measures.update(batch)
        self.frames += batch.numel()
        self._stagger()
        return {"reward_per_1000": 1000 * reward, **metrics}, episodes

    def _stagger(self) -> None:
        """Restarts each world once, at its own time, so that a batch shows all of an episode."""
        worlds, steps = self._settings.num_envs, self._settings.steps
        length = min(self._base.max_steps or math.inf, _USUAL_EPISODE) / self._base.frame_skip
        times, played = torch.arange(worlds) * length / worlds, self.frames // worlds
        due = (times > played - steps) & (times <= played)
        if due.any():
            carrier = _compat.collector_carrier(self._collector)
            given = carrier.exclude("collector").clone()  # Its trajectory ids are on the CPU.
            given.set("_reset", due[:, None].to(self._env.device))
            carrier.update(self._env.reset(given).exclude("_reset"))
            self._measures.forget(due.nonzero()[:, 0].tolist())

    def state_dict(self) -> dict[str, Any]:
        """Returns all but the policies' weights."""
        return {
            "frames": self.frames,
            "critics": {
                k: v for k, v in self.networks.state_dict().items() if ".network." not in k
            },
            "optimizer": self._learner.optimizer.state_dict(),
            "collector": collector_state_dict(self._collector),
            "members": self._actor.members,
            "memory": self._actor.memory,
            "history": self._history.sums,
            "episodes": self._measures.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any], policy: Any) -> None:
        load_collector_state_dict(self._collector, state["collector"])
        saved = policy.values() if isinstance(policy, Mapping) else [policy]
        weights = dict(state["critics"])
        for index, each in enumerate(saved):
            weights |= each.network.state_dict(prefix=f"members.{index}.network.")
        self.networks.load_state_dict(weights)
        for member in self.networks.members:
            member.refresh()
        self._learner.optimizer.load_state_dict(state["optimizer"])
        self._actor.assign(state["members"].to(self._env.device))
        if self._actor.memory is not None:
            self._actor.memory = state["memory"].to(self._env.device)
        self._history.sums = state["history"].to(self._env.device)
        self._measures.load_state_dict(state["episodes"])
        self.frames = state["frames"]
