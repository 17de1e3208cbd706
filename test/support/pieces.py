"""A user's own pieces. The command's tests name this file."""

import os
import signal

import torch
from torch import nn
from torchrl.data import Unbounded
from torchrl.envs import Transform

from torchrl_envs_ext import PPO, PixelEncoder, TileEncoder

REWARD, SEEN = ("agents", "reward"), ("agents", "observation")


class Bonus(Transform):
    """Edits the reward in place, and keeps a count of its own."""

    def __init__(self):
        super().__init__()
        self.register_buffer("steps", torch.zeros(()))

    def _step(self, data, following):
        self.steps += 1
        following[REWARD].add_(1 + self.steps % 2 * 2)
        return following


class LastAction(Transform):
    def transform_observation_spec(self, spec):
        spec[*SEEN, "LAST"] = Unbounded((*spec[SEEN].shape, 1), spec.device, torch.int64)
        return spec

    def _reset(self, given, fresh):
        shape = *fresh[SEEN].shape, 1
        return fresh.set((*SEEN, "LAST"), torch.zeros(shape, dtype=int, device=fresh.device))

    def _step(self, data, following):
        return following.set((*SEEN, "LAST"), data["agents", "action"][..., None] + 1)


class Blind(Transform):
    def _call(self, data):
        for name in {"RGB", "TILES"} & {*data[SEEN].keys()}:
            data[*SEEN, name] = torch.zeros_like(data[*SEEN, name])
        return data

    def _reset(self, given, fresh):
        return self._call(fresh)


class Torso(nn.Module):
    """It has a lazy layer, a buffer that follows the data, and dropout."""

    def __init__(self, env):
        super().__init__()
        specs = env.observation_spec[SEEN]
        self.picture = "TILES" if "TILES" in specs else "RGB"
        size = specs[self.picture].shape[-3:-1]
        if self.picture == "TILES":
            self.encoder = TileEncoder(env.tile_renderer(), 6, grid=size, channels=())
        else:
            self.encoder = PixelEncoder(size, 6, cell_features=3)
        self.rest = nn.Sequential(nn.LazyLinear(5), nn.Dropout(0.1))
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, seen):
        vectors = [value.flatten(1) for name, value in seen.items() if name != self.picture]
        features = torch.cat([self.encoder(seen[self.picture]), *vectors], 1)
        if self.training:
            self.seen.lerp_(features.detach().mean(), 0.1)
        return self.rest(features + self.seen)


class Predicting(PPO):
    """It has a layer and a count of its own, and adds an entry, a loss and a column."""

    def __init__(self, networks, settings):
        super().__init__(networks, settings)
        self.guess = nn.Linear(networks.members[0].network.head[0].in_features, 1)
        self.register_buffer("batches", torch.zeros(()))

    def advantage(self, batch):
        self.batches += 1
        batch["others"] = batch["reward"].sum(-1, keepdim=True) - batch["reward"]
        return super().advantage(batch) + batch["value"].mean(-1, keepdim=True) / self.batches

    def loss(self, minibatch):
        error = (self.guess(minibatch["features"])[..., 0] - minibatch["others"]).square().mean()
        self.log("guess", error)
        return super().loss(minibatch) + error + 0.01 * minibatch["logits"].square().mean()


class Dying(Predicting):
    """Ends the process that DYING names, in the third batch."""

    def update(self, loss):
        how, _, first = os.environ.get("DYING", "").partition(" ")
        if how and self.batches == 3 and os.getpid() != int(first):
            os.kill(os.getpid(), signal.SIGKILL) if how == "kill" else {}[how]
        super().update(loss)
