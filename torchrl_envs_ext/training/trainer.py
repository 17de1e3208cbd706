"""Worlds, networks and their learner: all that a run's next batch depends on."""

from __future__ import annotations

import io
import time
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from tensordict import TensorDict

from torchrl_envs_ext import _compat, _pieces
from torchrl_envs_ext.collecting.collector import Collector
from torchrl_envs_ext.collecting.state import collector_state_dict, load_collector_state_dict
from torchrl_envs_ext.meltingpot.rewards.measures import SocialMeasures
from torchrl_envs_ext.rollouts.loop import unwrap
from torchrl_envs_ext.training.actor import Actor, observations_in
from torchrl_envs_ext.training.actor_critics import ActorCritics
from torchrl_envs_ext.training.arguments import RunArguments
from torchrl_envs_ext.training.experience import experience_of
from torchrl_envs_ext.training.history import PlayerHistory
from torchrl_envs_ext.training.incentives import Incentives
from torchrl_envs_ext.training.kernel_passes import passes_for
from torchrl_envs_ext.training.learner import Learner
from torchrl_envs_ext.training.peers import Peers
from torchrl_envs_ext.training.ppo import PPO
from torchrl_envs_ext.training.restarts import Restarts
from torchrl_envs_ext.training.worlds import Worlds


class Trainer:
    """One process's part of a run. It draws from torch's global generators.

    Args:
        channels: Those of the networks' 3x3 convolutions, which only `init` brings.

    Attributes:
        frames: The steps that were learned from, summed over all processes' worlds.
        policy: The networks as a `PlayerPolicy` or a `PlayerPopulation`, with the present weights.
    """

    def __init__(
        self,
        worlds: Worlds,
        arguments: RunArguments,
        peers: Peers,
        compile: bool = False,
        channels: Sequence[int] = (),
    ) -> None:
        self._env, self._base, self._peers = worlds.env, unwrap(worlds.env)[0], peers
        self._settings = settings = arguments.settings
        self._roster, self._history = worlds.roster(), PlayerHistory(worlds.env)
        self._incentives = Incentives(settings, self._history, peers)
        self._restarts = Restarts(self._base, settings, peers)
        kind, device = arguments.algorithm, worlds.env.device
        self.networks = networks = ActorCritics(
            lambda: worlds.make_network(channels),
            self._roster,
            self._history.width,
            kind.centralised,
            worlds.renderer,
        )
        networks.to(device).eval()
        self.policy, self.frames = networks.policies(), 0
        with _pieces.blaming("algorithm", kind):
            self._algorithm: PPO = kind(networks, settings).to(device)
        self._passes = passes_for(networks)
        self._learner = Learner(self._algorithm, self._passes, self._roster.focal, peers, compile)
        if peers.rank:  # So far all have drawn alike, and so have the same weights.
            torch.manual_seed(worlds.seed)
        self._actor, self._measures = (
            Actor(networks, self._passes, self._roster, self._base, settings),
            SocialMeasures(),
        )
        size = settings.num_envs * settings.steps
        self._collector = Collector(
            self._env, self._actor, frames_per_batch=size, trust_policy=True
        )
        self._batches = iter(self._collector)
        if arguments.start is not None:
            arguments.start.load_into(networks, self._roster)
        elif arguments.pieces.network is None:  # A user's may have been trained before.
            first = observations_in(_compat.collector_carrier(self._collector), networks)
            self._learner.centre([part.flatten(0, 1) for part in first])
        if self._roster.slots:
            networks.keep(0)

    def advance(self) -> tuple[dict[str, float], TensorDict]:
        """Plays a batch and learns from it; returns its metrics, and the episodes that ended."""
        times = [time.perf_counter()]
        self._actor.begin()
        data = next(self._batches)
        played, episodes = self._actor.finish(), self._measures.update(data)
        times.append(time.perf_counter())
        batch = experience_of(
            data, played, self.networks, self._passes, self._history, self._roster
        )
        if self._actor.idlers:
            self._actor.idlers.mark(batch)
        self._incentives.pay(batch, self.frames)
        focal = self._roster.focal or slice(None)
        rewards = [
            1000 * batch[name][..., focal].mean().item() for name in ("raw_reward", "reward")
        ]
        self._learner.add_targets(batch, played, self.frames)
        times.append(time.perf_counter())
        metrics = self._learner.learn(batch, played)
        times.append(time.perf_counter())
        kept, self.frames = self._kept, self.frames + data.numel() * self._peers.size
        if self._roster.slots and self._kept > kept:
            self.networks.keep(self._kept % self._roster.slots)
            self._open_pool()
        self._restart(self._restarts.due(batch, self.frames))
        for index, phase in enumerate(("collect", "advantage", "learn")):
            metrics[f"{phase}_seconds"] = times[index + 1] - times[index]
        return {
            "reward_per_1000": rewards[0],
            "shaped_reward_per_1000": rewards[1],
        } | metrics, episodes

    @property
    def _kept(self) -> int:
        """How often the members have been copied into the pool since the start."""
        settings = self._settings
        batch = settings.num_envs * settings.steps * self._peers.size
        return self.frames // max(settings.pool_frames, batch)

    def _open_pool(self) -> None:
        self._actor.open_pool(max(min(self._kept + 1, self._roster.slots), 1))

    def _restart(self, due: torch.Tensor) -> None:
        if due.any():
            carrier = _compat.collector_carrier(self._collector)
            given = carrier.exclude("collector").clone()  # Its trajectory ids are on the CPU.
            given.set("_reset", due[:, None].to(self._env.device))
            carrier.update(self._env.reset(given).exclude("_reset"))
            self._measures.forget(due.nonzero()[:, 0].tolist())

    def checksum(self) -> float:
        """Is the same in processes whose weights are."""
        parameters = [*self.networks.members.parameters(), *self._algorithm.parameters()]
        return torch.stack([each.detach().sum() for each in parameters]).sum().item()

    def state_dict(self) -> dict[str, Any]:
        """Returns all but the policies' weights. All processes call it together."""
        own = {
            "collector": collector_state_dict(self._collector),
            "members": self._actor.members,
            "memory": self._actor.memory,
            "history": self._history.sums,
            "episodes": self._measures.state_dict(),
            "algorithm": self._algorithm.state_dict(),
            "buffers": dict(self.networks.named_buffers()),  # A user's may follow its own data.
        }
        if idlers := self._actor.idlers:
            own |= {"idle": idlers.now, "wandering": idlers.wandering}
        if self._settings.patience:
            own["quiet"] = self._restarts.quiet
        if floor := self._learner.floor:
            own["entropy_weights"] = floor.weights
        processes = [own]
        if self._peers.size > 1:
            torch.save(own, file := io.BytesIO())
            parts = map(io.BytesIO, self._peers.gather(file.getvalue()))
            processes = [torch.load(part, "cpu", weights_only=True) for part in parts]
        return {
            "frames": self.frames,
            "earnings": dict(self._incentives.earnings),
            "critics": self.networks.all_but_policies(),
            "optimizer": self._learner.updates.optimizer.state_dict(),
            "processes": processes,
        }

    def load_state_dict(self, state: Mapping[str, Any], policies: Sequence[Any]) -> None:
        """`policies` are the members' networks' state dicts."""
        own, device = state["processes"][self._peers.rank], self._env.device
        load_collector_state_dict(self._collector, own["collector"])
        name = self.networks.members[0].network.config.get("custom", {}).get("name", "of this run")
        with _pieces.blaming("network", name, "does not fit the saved weights"):
            self.networks.load(policies, state["critics"])
            self.networks.load_state_dict(own["buffers"], strict=False)
        with _pieces.blaming("algorithm", type(self._algorithm), "does not fit the saved state"):
            self._algorithm.load_state_dict(own["algorithm"])
            self._learner.updates.optimizer.load_state_dict(state["optimizer"])
        self._actor.assign(own["members"].to(device))
        if self._actor.memory is not None:
            self._actor.memory = own["memory"].to(device).view_as(self._actor.memory)
        if idlers := self._actor.idlers:
            idlers.now, idlers.wandering = own["idle"].to(device), own["wandering"].to(device)
        if self._settings.patience:
            self._restarts.quiet = own["quiet"]
        if floor := self._learner.floor:
            floor.weights = own["entropy_weights"].to(device)
        self._history.sums = own["history"].to(device)
        self._measures.load_state_dict(own["episodes"])
        self.frames = state["frames"]
        self._incentives.earnings |= state["earnings"]
        self._open_pool()
