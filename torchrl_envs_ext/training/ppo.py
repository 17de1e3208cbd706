"""PPO's update. Its tests hold it to TorchRL's `GAE` and `ClipPPOLoss`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from tensordict import TensorDictBase

from torchrl_envs_ext.training.actor import GROUP, observations_in
from torchrl_envs_ext.training.actor_critics import ActorCritics, NetworkInputs
from torchrl_envs_ext.training.centring import Centring
from torchrl_envs_ext.training.history import PlayerHistory
from torchrl_envs_ext.training.settings import TrainingSettings

METRICS = ("loss_critic", "entropy", "kl_approx")
_CRITIC_WEIGHT = 0.5
_MAX_GRADIENT_NORM = 1.0
_VIEWS_FOR_A_MEAN = 64
# Before any reward, advantages are the critic's noise. Scaled up, it would end all exploring.
_LEAST_SPREAD = 0.05


class PPOTargets(NamedTuple):
    """What the losses need beside the networks' outputs, each `(worlds, steps, players, ...)`."""

    action: torch.Tensor
    log_prob: torch.Tensor
    advantage: torch.Tensor
    value: torch.Tensor
    value_spread: torch.Tensor
    """The unit of the critic's error."""
    history: torch.Tensor
    """The critic's extra features."""


@torch.no_grad()
def values(
    networks: ActorCritics, batch: TensorDictBase, history: Sequence[torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the values before and after each step of a batch of shape (worlds, steps)."""
    own, after = batch[GROUP], batch["next"]
    value = networks.values(networks.assign(own["member"]), own["features"], history[0])
    # The actor has seen every state but those in which a row of the batch was cut short.
    following, cut = value.roll(-1, 1), (after["done"] & ~after["terminated"])[..., 0]
    cut[:, -1] = True
    memory, assignment = own.get("later_memory", None), networks.assign(own["member"][cut][:, None])
    observations = [part[cut][:, None] for part in observations_in(after, networks)]
    is_init = cut.new_zeros(len(assignment.members), 1)
    features, _ = networks.encode(
        NetworkInputs(observations, assignment, is_init, None if memory is None else memory[cut])
    )
    following[cut] = networks.values(assignment, features, history[1][cut][:, None])[:, 0]
    return value, following


def advantages(
    after: TensorDictBase, value: torch.Tensor, following: torch.Tensor, gamma: float, lmbda: float
) -> torch.Tensor:
    advantage = after[GROUP, "reward"][..., 0] + gamma * following * ~after["terminated"] - value
    by_time, carried = advantage.unbind(1), (gamma * lmbda * ~after["done"]).unbind(1)
    for time in reversed(range(len(by_time) - 1)):
        by_time[time].addcmul_(carried[time], by_time[time + 1])
    return advantage


def losses(
    logits: torch.Tensor, value: torch.Tensor, targets: PPOTargets, clip: float
) -> torch.Tensor:
    """Returns the clipped objective's loss, and then `METRICS`."""
    # With the actions first, every operation runs along a long dimension.
    log_probs = logits.movedim(-1, 0).contiguous().log_softmax(0)
    log_ratio = log_probs.gather(0, targets.action[None])[0] - targets.log_prob
    ratio, advantage = log_ratio.exp(), targets.advantage
    gain = torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
    error = ((value - targets.value) / targets.value_spread).square()
    entropy = -(log_probs.exp() * log_probs).sum(0)
    return torch.stack([-gain, error, entropy, -log_ratio]).flatten(1).mean(1)


class Learner:
    def __init__(
        self,
        networks: ActorCritics,
        history: PlayerHistory,
        settings: TrainingSettings,
        compile: bool,
    ) -> None:
        self._networks, self._history, self._settings = networks, history, settings
        self._losses = torch.compile(self._losses_of) if compile else self._losses_of
        self._centrings = [
            [Centring(layer) for layer in (m.network.torso.linear, m.network.head[0], m.critic[0])]
            for m in networks.members
        ]
        self.optimizer = torch.optim.Adam(networks.parameters(), settings.lr, eps=1e-6, fused=True)

    def _losses_of(self, inputs: NetworkInputs, targets: PPOTargets) -> torch.Tensor:
        features = self._networks.encode(inputs)[0]
        value = self._networks.values(inputs.assignment, features, targets.history)
        logits = self._networks.logits(inputs.assignment, features)
        return losses(logits, value, targets, self._settings.clip)

    @torch.no_grad()
    def centre(self, first: TensorDictBase) -> None:
        """Starts each member's first layer at zero for the mean of the first views."""
        pictures = observations_in(first, self._networks)[0].flatten(0, 1)
        for member, (centring, *_) in zip(self._networks.members, self._centrings, strict=True):
            centring.measure(member.network.torso.cells(pictures))
            centring.start()
            member.refresh()

    def learn(self, batch: TensorDictBase, memory: torch.Tensor | None, frames: int) -> list[float]:
        """Takes a batch's gradient steps, and returns the means of `METRICS`.

        Args:
            memory: The actor's before the batch.
            frames: Those learned from so far.
        """
        settings, networks = self._settings, self._networks
        rate = settings.lr / math.sqrt(1 + frames / settings.lr_frames)
        self.optimizer.param_groups[0]["lr"] = rate
        assignment = networks.assign(batch[GROUP, "member"])
        inputs = NetworkInputs(
            observations_in(batch, networks), assignment, batch["starts"][..., 0], memory
        )
        targets = self._targets(batch, inputs)
        weights = targets.advantage.new_tensor([1, _CRITIC_WEIGHT, -settings.entropy, 0])
        measured = []
        for chosen in self._minibatches(inputs, targets):
            terms = self._losses(*chosen)
            self.optimizer.zero_grad()
            terms.backward(weights)
            self._update()
            measured.append(terms.detach()[1:])
        return torch.stack(measured).mean(0).tolist()

    @torch.no_grad()
    def _targets(self, batch: TensorDictBase, inputs: NetworkInputs) -> PPOTargets:
        own, settings = batch[GROUP], self._settings
        history = self._history.advance(batch)
        value, following = values(self._networks, batch, history)
        advantage = advantages(batch["next"], value, following, settings.gamma, settings.lmbda)
        target, spread = advantage + value, torch.empty_like(advantage)
        later_inputs = own["features"], self._networks.critic_inputs(own["features"], history[0])
        for index, member in enumerate(self._networks.members):
            places = (inputs.assignment.members.flatten() == index).nonzero()[:, 0]
            if not len(places):
                continue
            member.rescale(target.take(places))
            spread.view(-1)[places] = member.value_spread
            gains = advantage.take(places)
            unit = gains.std(correction=0).clamp_min(_LEAST_SPREAD)
            advantage.put_(places, (gains - gains.mean()) / unit)
            some = places[torch.randint(len(places), (_VIEWS_FOR_A_MEAN,))]
            first, *later = self._centrings[index]
            first.measure(member.network.torso.cells(inputs.observations[0].flatten(0, 2)[some]))
            for centring, given in zip(later, later_inputs, strict=True):
                centring.measure(given.flatten(0, 2).index_select(0, places))
        return PPOTargets(
            own["action"], own["action_log_prob"], advantage, target, spread, history[0]
        )

    def _minibatches(
        self, inputs: NetworkInputs, targets: PPOTargets
    ) -> Iterator[tuple[NetworkInputs, PPOTargets]]:
        """Yields whole rows for an LSTM, and else single frames, with all their players."""
        memory, members = inputs.memory, inputs.assignment.members
        tensors: Sequence[torch.Tensor] = [*targets, members, inputs.is_init, *inputs.observations]
        if memory is None:
            tensors = [tensor.flatten(0, 1)[:, None] for tensor in tensors]
        for _ in range(self._settings.epochs):
            order = torch.randperm(len(tensors[0])).to(tensors[0].device)
            for chosen in order.tensor_split(self._settings.minibatches):
                picked = [tensor.index_select(0, chosen) for tensor in tensors]
                members, is_init, *observations = picked[len(targets) :]
                before = None if memory is None else memory[chosen]
                yield (
                    NetworkInputs(observations, self._networks.assign(members), is_init, before),
                    PPOTargets(*picked[: len(targets)]),
                )

    def _update(self) -> None:
        pairs = zip(self._networks.members, self._centrings, strict=True)
        present = [pair for pair in pairs if pair[0].value.weight.grad is not None]
        for member, centrings in present:
            for centring in centrings:
                centring.before_step()
            torch.nn.utils.clip_grad_norm_(member.parameters(), _MAX_GRADIENT_NORM, foreach=True)
        self.optimizer.step()
        for member, centrings in present:
            for centring in centrings:
                centring.after_step()
            member.refresh()
