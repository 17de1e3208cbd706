"""Takes an algorithm through a batch: its targets, its minibatches, and what the curve shows."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from tensordict import TensorDictBase

from torchrl_envs_ext import _pieces
from torchrl_envs_ext.training.actor import Played
from torchrl_envs_ext.training.entropy_floor import EntropyFloor
from torchrl_envs_ext.training.minibatch import Minibatch, Units
from torchrl_envs_ext.training.passes import TorchPasses
from torchrl_envs_ext.training.peers import Peers
from torchrl_envs_ext.training.ppo import PPO
from torchrl_envs_ext.training.tables import RESERVED
from torchrl_envs_ext.training.updates import Updates

_VIEWS_FOR_A_MEAN = 64
# Before any reward, advantages are the critic's noise. Scaled up, it would end all exploring.
_LEAST_SPREAD = 0.05
_MEASURED = ("new_log_prob", "log_prob", "new_value", "value_target", "value_spread", "entropy")


class Learner:
    """`focal` lists the places that learn, and is None if all do.

    Attributes:
        floor: None without `min_entropy`.
    """

    def __init__(
        self, algorithm: PPO, passes: TorchPasses, focal: Any, peers: Peers, compile: bool
    ) -> None:
        self._algorithm, self._passes, self._peers = algorithm, passes, peers
        self._networks, self._settings = algorithm.networks, algorithm.settings
        self._members = list(self._networks.members)
        self._own_modules = [m.network.torso for m in self._members if m.network.is_custom]
        device = self._members[0].value_mean.device
        self._focal = None if focal is None else torch.tensor(focal, device=device)
        self.floor = None
        if self._settings.min_entropy:
            actions = self._members[0].network.config["outputs"]
            self.floor = EntropyFloor(self._settings, actions, len(self._members), device)
        self._blaming = functools.partial(_pieces.blaming, "algorithm", type(algorithm))
        with self._blaming():
            self.updates = Updates(algorithm, peers)
        self._loss = torch.compile(algorithm.loss) if compile else algorithm.loss
        for member in self._members if compile else ():
            member.see_to_learn = torch.compile(member.see)

    def centre(self, seen: Sequence[torch.Tensor]) -> None:
        """Starts each member's first layer at zero for the mean of the first views."""
        for member, (first, *_) in zip(self._members, self.updates.centrings, strict=True):
            first.mean = self._peers.total(member.mean_cells(seen)[0]) / self._peers.size
            first.start()

    @torch.no_grad()
    def add_targets(self, batch: TensorDictBase, played: Played, frames: int) -> None:
        """Adds "value_target", "advantage" and "value_spread", and follows the batch's means."""
        self._algorithm.frames = frames
        self.updates.slow_down(frames)
        for name in "value_target", "advantage":
            with self._blaming(f"failed in `{name}`"):
                made = getattr(self._algorithm, name)(batch)
            self._check(name, made, batch.shape)
            batch.set(name, made.float().contiguous())
        units = [[0.0, 1.0, 1.0]] * (len(self._members) + len(self._networks.past))
        for index, (moments, means) in self._means(batch, played).items():
            member, (target, squared_target, gain, squared_gain) = self._members[index], moments
            member.rescale(target, max(squared_target - target * target, 0))
            spread = max(max(squared_gain - gain * gain, 0) ** 0.5, _LEAST_SPREAD)
            units[index] = [gain, spread, member.value_spread.item()]
            for centring, mean in zip(self.updates.centrings[index], means, strict=True):
                centring.mean = mean
        mean, spread, value_spread = (
            batch["value"]
            .new_tensor(units)
            .T.index_select(1, batch["member"].flatten())
            .view(3, *batch.shape)
        )
        advantage = (batch["advantage"] - mean) / spread
        if self._settings.idle:  # Their choices did nothing, and their returns are no policy's.
            advantage = advantage.masked_fill(batch["is_idle"], 0)
            value_spread = value_spread.masked_fill(batch["is_idle"], torch.inf)
        batch.set("advantage", advantage)
        batch.set("value_spread", value_spread)

    def _means(self, batch: TensorDictBase, played: Played) -> dict[int, Any]:
        """Returns those of each member's rows in all processes, for the members that have some.

        They are those of the targets, the advantages and their squares; and of each layer's inputs.
        """
        indices = torch.arange(len(self._members), device=played.member.device)
        by_time, by_world = (
            m.flatten() == indices[:, None] for m in (played.member, batch["member"])
        )
        target, gain = (batch[name].flatten().double() for name in ("value_target", "advantage"))
        moments = torch.stack([torch.ones_like(gain), target, target**2, gain, gain**2], 1)
        features = played.features.flatten(0, 2)
        by_row = (
            features
            if not self._algorithm.centralised
            else features.index_select(0, batch["row"].flatten())
        )
        extras, lines = self._networks.critic_extras(by_row, batch["history"], self._focal), []
        sums = by_world.double() @ moments, by_time.float() @ features, by_world.float() @ extras
        for index, (rows, totals, of_features, of_extras) in enumerate(
            zip(by_time, *sums, strict=True)
        ):
            if len(places := rows.nonzero()[:, 0]):
                some = places[torch.randint(len(places), (_VIEWS_FOR_A_MEAN,))]
                of_cells = [
                    len(places) * each for each in self._passes.mean_cells(index, batch, some)
                ]
            else:
                of_cells = [
                    torch.zeros_like(each.mean) for each in self.updates.centrings[index][:-2]
                ]
            lines.append(torch.cat([totals, *of_cells, of_features, of_features, of_extras]))
        table = self._peers.total(torch.stack(lines))
        counts, means = table[:, 0].tolist(), table[:, 1:] / table[:, :1]
        sizes = [len(each.mean) for each in self.updates.centrings[0]]
        pairs = zip(means[:, :4].tolist(), means[:, 4:].float(), strict=True)
        return {i: (m, inputs.split(sizes)) for i, (m, inputs) in enumerate(pairs) if counts[i]}

    def learn(self, batch: TensorDictBase, played: Played) -> dict[str, float]:
        """Takes a batch's gradient steps, and returns its metrics."""
        measured = []
        for module in self._own_modules:
            module.train()
        for minibatch, memory in self._minibatches(batch, played):
            minibatch.add(self._passes.outputs(minibatch, memory))
            measured.append([minibatch[name].detach() for name in _MEASURED])
            with self._blaming("failed in `loss`"):
                loss = self._loss(minibatch)
            self._check("loss", loss, torch.Size())
            if self.floor:
                loss = loss - self.floor.bonus(minibatch, bool(self._settings.idle))
            with self._blaming("failed in `update`"):
                self._algorithm.update(loss)
        for module in self._own_modules:
            module.eval()
        if self.floor:
            self.floor.follow(self._peers)
        return self._metrics(batch, measured) | self._logged()

    def _minibatches(
        self, batch: TensorDictBase, played: Played
    ) -> Iterator[tuple[Minibatch, Any]]:
        """Yields whole rows with their memory for an LSTM, and else single frames."""
        memory = played.first_memory
        if memory is not None and self._focal is not None:
            memory = memory.index_select(1, self._focal)
        units = Units(batch, memory is not None, self._focal)
        for _ in range(self._settings.epochs):
            order = torch.randperm(units.count).to(played.member.device)
            for chosen in order.tensor_split(self._settings.minibatches):
                yield (
                    Minibatch(units, chosen),
                    None if memory is None else memory[chosen].flatten(0, 1),
                )

    def _check(self, method: str, made: Any, shape: torch.Size) -> None:
        if not (
            isinstance(made, torch.Tensor) and made.shape == shape and made.is_floating_point()
        ):
            got = f"{made.dtype} of shape {tuple(made.shape)}" if torch.is_tensor(made) else made
            what = f"must return floats of shape {tuple(shape)} from `{method}`, got {got!s:.60}."
            raise _pieces.fault("algorithm", type(self._algorithm), what)

    def _metrics(self, batch: TensorDictBase, measured: Sequence[Any]) -> dict[str, float]:
        new, old, value, target, spread, entropy = map(torch.cat, zip(*measured, strict=True))
        log_ratio = new - old
        change = log_ratio.expm1()
        earlier, target_in_all = batch["value"], batch["value_target"]
        if self._focal is not None:
            earlier, target_in_all = earlier[..., self._focal], target_in_all[..., self._focal]
        missed, total = (
            (each - each.mean()).square().mean()
            for each in (target_in_all - earlier, target_in_all)
        )
        metrics = {
            "loss_critic": ((value - target) / spread).square().mean(),
            "entropy": entropy.mean(),
            "kl_approx": (change - log_ratio).clamp_min(0).mean(),
            "clip_fraction": (change.abs() > self._settings.clip).float().mean(),
            "explained_variance": (1 - missed / total).where(total > 0, torch.nan),
        }
        return dict(zip(metrics, torch.stack([*metrics.values()]).tolist(), strict=True))

    def _logged(self) -> dict[str, float]:
        logged = self._algorithm._logged
        for name in logged:
            if not isinstance(name, str) or name in RESERVED:
                what = f"logs {name!r}, which is taken or is no text. Choose another name."
                raise _pieces.fault("algorithm", type(self._algorithm), what)
        means = {name: sum(map(float, values)) / len(values) for name, values in logged.items()}
        logged.clear()
        return means
