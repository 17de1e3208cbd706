"""Runs the members' networks, in torch, on rows that mix them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from torchrl_envs_ext.meltingpot.keys import PLAYERS
from torchrl_envs_ext.training.actor_critics import ActorCritics
from torchrl_envs_ext.training.assignment import Assignment
from torchrl_envs_ext.training.minibatch import Minibatch


class Acted(NamedTuple):
    """What the networks gave in a batch, each `(steps, worlds * players, ...)`."""

    log_prob: torch.Tensor
    features: torch.Tensor
    later_memory: torch.Tensor | None


class TorchPasses:
    """Tensors have a row for each player. A memory is `(rows, 2 * hidden)`, or None if unused.

    Attributes:
        reads_arrays: Whether `act` takes NumPy's arrays as observations.
    """

    reads_arrays = False

    def __init__(self, networks: ActorCritics) -> None:
        self._networks, self._learners = networks, len(networks.members)
        self._members: list[Any] = [*networks.members, *networks.past]

    def assign(self, members: torch.Tensor) -> Assignment:
        return Assignment(members, len(self._members))

    def begin(self, steps: int, rows: int, memory: Any) -> None:
        """Takes the present weights for a batch."""
        self._memory, self._steps = memory, list[tuple[Any, ...]]()

    def act(self, rows: Assignment, seen: Sequence[Any], starts: torch.Tensor) -> torch.Tensor:
        """Returns `(worlds, players)` actions. `starts` is `(worlds, 1)`."""
        flat = [part.flatten(0, 1) for part in seen]
        features, self._memory = self._encode(rows, flat, starts, self._memory)
        log_probs = self._logits(rows, features).log_softmax(-1)
        bounds = log_probs.exp().cumsum(-1)
        action = (bounds < torch.rand_like(bounds[:, :1]) * bounds[:, -1:]).sum(-1)
        self._steps.append((log_probs.gather(-1, action[:, None])[:, 0], features, self._memory))
        return action.view(len(starts), -1)

    def acted(self) -> Acted:
        log_probs, features, memories = zip(*self._steps, strict=True)
        later = None if self._memory is None else torch.stack(memories)
        return Acted(torch.stack(log_probs), torch.stack(features), later)

    def features(self, rows: Assignment, seen: Sequence[torch.Tensor], memory: Any) -> torch.Tensor:
        """Returns those of one more step of some rows, by the batch's weights."""
        no_start = rows.members.new_zeros(1, 1, dtype=torch.bool)
        return self._encode(rows, seen, no_start, memory)[0]

    def values(
        self, rows: Assignment, features: torch.Tensor, extras: torch.Tensor
    ) -> torch.Tensor:
        return rows.apply([m.state_value for m in self._members], torch.cat([features, extras], -1))

    def mean_cells(self, member: int, batch: Any, places: torch.Tensor) -> list[torch.Tensor]:
        """As a member's own, for some of the batch's rows, which are by step, world and player."""
        worlds, _, players = batch.shape
        chosen = places // players % worlds, places // (worlds * players), places % players
        seen = [batch[PLAYERS, name][chosen] for name in self._networks.observation_names]
        return self._members[member].mean_cells(seen)

    def outputs(self, minibatch: Minibatch, memory: Any) -> dict[str, torch.Tensor]:
        """Returns what the present weights make of a minibatch, a row for each player's step."""
        rows = Assignment(minibatch["member"], self._learners)
        starts = None if memory is None else minibatch["is_init"][..., 0]
        features = self._encode(rows, self._seen_in(minibatch), starts, memory)[0]
        extras = self._networks.critic_extras(features, minibatch["history"], None)
        logits = self._logits(rows, features)
        # With the actions first, every operation runs along a long dimension.
        log_probs = logits.T.contiguous().log_softmax(0)
        outputs = {
            "features": features,
            "logits": logits,
            "new_log_prob": log_probs.gather(0, minibatch["action"].view(1, -1))[0],
            "entropy": -(log_probs.exp() * log_probs).sum(0),
            "new_value": self.values(rows, features, extras),
        }
        return {
            name: each.unflatten(0, minibatch["member"].shape) for name, each in outputs.items()
        }

    def _seen_in(self, minibatch: Minibatch) -> list[torch.Tensor]:
        return [minibatch[PLAYERS, name].flatten(0, 2) for name in self._networks.observation_names]

    def _see(self, rows: Assignment, seen: Sequence[torch.Tensor]) -> torch.Tensor:
        learning = torch.is_grad_enabled()
        return rows.apply([m.see_to_learn if learning else m.see for m in self._members], *seen)

    def _encode(
        self, rows: Assignment, seen: Sequence[torch.Tensor], starts: Any, memory: Any
    ) -> tuple[torch.Tensor, Any]:
        """Rows are by world, step and player. Returns their features, and the last memory."""
        features = self._see(rows, seen)
        if memory is None:
            return features, None
        (worlds, steps), cells = starts.shape, [m.network._remember for m in self._members]
        members, outputs = rows.members.view(worlds, steps, -1), []
        for step, present in enumerate(features.unflatten(0, members.shape).unbind(1)):
            kept = memory.reshape(worlds, -1).masked_fill(starts[:, step, None], 0)
            own = rows if steps == 1 else Assignment(members[:, step], rows.count)
            memory = own.apply(cells, present.flatten(0, 1), kept.view(len(own.members), 2, -1))
            outputs.append(memory[:, 0].unflatten(0, present.shape[:2]))
        return torch.cat([features, torch.stack(outputs, 1).flatten(0, 2)], -1), memory.flatten(1)

    def _logits(self, rows: Assignment, features: torch.Tensor) -> torch.Tensor:
        return rows.apply([each.network.head for each in self._members], features)
