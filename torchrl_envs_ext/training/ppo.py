"""PPO's update. Its tests hold it to TorchRL's `GAE` and `ClipPPOLoss`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from tensordict import TensorDictBase

from torchrl_envs_ext.training.actor import GROUP, seen_in
from torchrl_envs_ext.training.centring import Centring
from torchrl_envs_ext.training.history import History
from torchrl_envs_ext.training.settings import TrainingSettings
from torchrl_envs_ext.training.team import Steps, Team

MEASURED = ("loss_critic", "entropy", "kl_approx")
_CRITIC_WEIGHT = 0.5
_LONGEST_GRADIENT = 1.0
_VIEWS_FOR_A_MEAN = 64
# Before any reward, advantages are the critic's noise. Scaled up, it would end all exploring.
_LEAST_SPREAD = 0.05


class Lessons(NamedTuple):
    """Each is `(worlds, steps, players, ...)`."""

    action: torch.Tensor
    log_prob: torch.Tensor
    advantage: torch.Tensor
    target: torch.Tensor
    spread: torch.Tensor
    """The unit of the critic's error."""
    history: torch.Tensor


@torch.no_grad()
def values(
    team: Team, batch: TensorDictBase, history: Sequence[torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the values before and after each step of a batch of shape (worlds, steps)."""
    own, after = batch[GROUP], batch["next"]
    value = team.values(own["member"], own["features"], history[0])
    # The actor has seen every state but those in which a row of the batch was cut short.
    following, cut = value.roll(-1, 1), (after["done"] & ~after["terminated"])[..., 0]
    cut[:, -1] = True
    memory, members = own.get("later_memory", None), own["member"][cut]
    seen = [part[cut][:, None] for part in seen_in(after, team)]
    going_on = torch.zeros_like(members[:, :1], dtype=torch.bool)
    features, _ = team.perceive(
        Steps(seen, members[:, None], going_on, None if memory is None else memory[cut])
    )
    following[cut] = team.values(members, features[:, 0], history[1][cut])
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
    logits: torch.Tensor, value: torch.Tensor, lessons: Lessons, clip: float
) -> torch.Tensor:
    """Returns the clipped objective's loss, and then `MEASURED`."""
    # With the actions first, every operation runs along a long dimension.
    log_probs = logits.movedim(-1, 0).contiguous().log_softmax(0)
    log_ratio = log_probs.gather(0, lessons.action[None])[0] - lessons.log_prob
    ratio, advantage = log_ratio.exp(), lessons.advantage
    gain = torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
    error = ((value - lessons.target) / lessons.spread).square()
    entropy = -(log_probs.exp() * log_probs).sum(0)
    return torch.stack([-gain, error, entropy, -log_ratio]).flatten(1).mean(1)


class Learner:
    def __init__(
        self, team: Team, history: History, settings: TrainingSettings, compile: bool
    ) -> None:
        self._team, self._history, self._settings = team, history, settings
        self._losses = torch.compile(self._losses_of) if compile else self._losses_of
        self._centrings = [
            [Centring(layer) for layer in (m.network.torso.linear, m.network.head[0], m.critic[0])]
            for m in team.members
        ]
        self.optimizer = torch.optim.Adam(team.parameters(), settings.lr, eps=1e-6, fused=True)

    def _losses_of(self, steps: Steps, lessons: Lessons) -> torch.Tensor:
        team, features = self._team, self._team.perceive(steps)[0]
        value = team.values(steps.members, features, lessons.history)
        return losses(team.logits(steps.members, features), value, lessons, self._settings.clip)

    @torch.no_grad()
    def centre(self, first: TensorDictBase) -> None:
        """Starts each member's first layer at zero for the mean of the first views."""
        pictures = seen_in(first, self._team)[0].flatten(0, 1)
        for member, (centring, *_) in zip(self._team.members, self._centrings, strict=True):
            centring.measure(member.network.torso.cells(pictures))
            centring.start()
            member.refresh()

    def learn(self, batch: TensorDictBase, memory: torch.Tensor | None, frames: int) -> list[float]:
        """Takes a batch's gradient steps, and returns the means of `MEASURED`.

        Args:
            memory: The actor's before the batch.
            frames: Those learned from so far.
        """
        settings, team = self._settings, self._team
        rate = settings.lr / math.sqrt(1 + frames / settings.lr_frames)
        self.optimizer.param_groups[0]["lr"] = rate
        steps = Steps(seen_in(batch, team), batch[GROUP, "member"], batch["starts"][..., 0], memory)
        lessons = self._lessons(batch, steps)
        weights = torch.tensor(
            [1, _CRITIC_WEIGHT, -settings.entropy, 0], device=steps.members.device
        )
        measured = []
        for chosen in self._minibatches(steps, lessons):
            terms = self._losses(*chosen)
            self.optimizer.zero_grad()
            terms.backward(weights)
            self._update()
            measured.append(terms.detach()[1:])
        return torch.stack(measured).mean(0).tolist()

    @torch.no_grad()
    def _lessons(self, batch: TensorDictBase, steps: Steps) -> Lessons:
        own, settings = batch[GROUP], self._settings
        history = self._history.follow(batch)
        value, following = values(self._team, batch, history)
        advantage = advantages(batch["next"], value, following, settings.gamma, settings.lmbda)
        target, spread = advantage + value, torch.empty_like(advantage)
        later_inputs = own["features"], self._team.critic_inputs(own["features"], history[0])
        for index, member in enumerate(self._team.members):
            places = (steps.members.flatten() == index).nonzero()[:, 0]
            if not len(places):
                continue
            member.rescale(target.take(places))
            spread.view(-1)[places] = member.value_spread
            gains = advantage.take(places)
            unit = gains.std(correction=0).clamp_min(_LEAST_SPREAD)
            advantage.put_(places, (gains - gains.mean()) / unit)
            some = places[torch.randint(len(places), (_VIEWS_FOR_A_MEAN,))]
            first, *later = self._centrings[index]
            first.measure(member.network.torso.cells(steps.seen[0].flatten(0, 2)[some]))
            for centring, inputs in zip(later, later_inputs, strict=True):
                centring.measure(inputs.flatten(0, 2).index_select(0, places))
        return Lessons(own["action"], own["action_log_prob"], advantage, target, spread, history[0])

    def _minibatches(self, steps: Steps, lessons: Lessons) -> Iterator[tuple[Steps, Lessons]]:
        """Yields whole rows for an LSTM, and else single frames, with all their players."""
        memory = steps.memory
        tensors: Sequence[torch.Tensor] = [*lessons, steps.members, steps.is_init, *steps.seen]
        if memory is None:
            tensors = [tensor.flatten(0, 1)[:, None] for tensor in tensors]
        for _ in range(self._settings.epochs):
            order = torch.randperm(len(tensors[0])).to(tensors[0].device)
            for chosen in order.tensor_split(self._settings.minibatches):
                picked = [tensor.index_select(0, chosen) for tensor in tensors]
                members, is_init, *seen = picked[len(lessons) :]
                before = None if memory is None else memory[chosen]
                yield Steps(seen, members, is_init, before), Lessons(*picked[: len(lessons)])

    def _update(self) -> None:
        pairs = zip(self._team.members, self._centrings, strict=True)
        present = [pair for pair in pairs if pair[0].value.weight.grad is not None]
        for member, centrings in present:
            for centring in centrings:
                centring.before_step()
            torch.nn.utils.clip_grad_norm_(member.parameters(), _LONGEST_GRADIENT, foreach=True)
        self.optimizer.step()
        for member, centrings in present:
            for centring in centrings:
                centring.after_step()
            member.refresh()
