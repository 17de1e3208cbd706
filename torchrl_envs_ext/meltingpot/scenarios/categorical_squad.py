"""Plays a policy with no memory in one pass of its network, over all the players of a batch.

That pass rounds differently from a call for one episode. So its logits are an estimate, which
settles an action only if that leads by more than the error. Close calls go to the policy itself.
"""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch

from torchrl_envs_ext.meltingpot.scenarios.isolation import threads_at_most
from torchrl_envs_ext.meltingpot.scenarios.observations import Seat
from torchrl_envs_ext.meltingpot.scenarios.policy_squad import PolicySquad

Estimator = Callable[[Mapping[str, torch.Tensor]], tuple[torch.Tensor, torch.Tensor]]
"""Maps observations by name to each player's logits, and the lead that rounding cannot undo."""


class CategoricalPolicy(abc.ABC):
    """A policy that takes each action from a `torch.distributions.Categorical`."""

    @abc.abstractmethod
    def _estimator(self) -> Estimator | None:
        """Returns None if the policy may do anything but that."""


class CategoricalSquad(PolicySquad):
    @functools.cached_property
    def _estimate(self) -> Estimator:
        return self.calls.policy._estimator()

    def choose(self, seat: Seat) -> np.ndarray:
        calls = self.calls
        return calls.call_alone(calls.policy, calls.blank(len(seat.players)), seat)

    def act_together(self, seats: Sequence[Seat], actions: np.ndarray) -> Sequence[Seat]:
        calls, counts = self.calls, [len(seat.players) for seat in seats]
        try:
            with torch.no_grad(), threads_at_most(self.observations.threads):
                seen = {name: calls.observe(name, seats) for name in calls.names}
                logits, safe_lead = self._estimate(seen)
        except Exception:  # It comes again, in the policy's own words, in the rows that have it.
            return seats
        scores = logits.numpy()
        if not 1 < scores.shape[1] <= self.observations.actions:
            return seats
        with np.errstate(all="ignore"):  # Logits that are not finite give no lead.
            if not self.bot.options.deterministic:
                scores = scores - np.log(_waits(logits, seats, counts).numpy())
            ranked = np.sort(scores)
            settled = ranked[:, -1] - ranked[:, -2] > safe_lead.numpy()
        owners = np.repeat(np.arange(len(seats)), counts)
        rows = np.array([seat.row for seat in seats])[owners]
        actions[rows, [player for seat in seats for player in seat.players]] = scores.argmax(-1)
        return [seats[index] for index in sorted({*owners[~settled].tolist()})]


def _waits(logits: torch.Tensor, seats: Sequence[Seat], counts: list[int]) -> torch.Tensor:
    """Returns what torch would draw for each seat: it samples the greatest probability / wait."""
    waits, generator = torch.empty_like(logits), torch.Generator()
    for seat, own in zip(seats, waits.split(counts), strict=True):
        own.exponential_(generator=generator.manual_seed(seat.seed))
    return waits
