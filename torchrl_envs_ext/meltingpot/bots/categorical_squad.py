"""Plays a policy with no memory in one pass of its network, over all the players of a batch.

That pass rounds differently from a call for one episode. So its logits are an estimate, which
settles an action only if that leads by far more than the error. Close calls go to the policy.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import torch

from torchrl_envs_ext.meltingpot.bots.estimate import LogitEstimator
from torchrl_envs_ext.meltingpot.bots.isolation import threads_at_most
from torchrl_envs_ext.meltingpot.bots.observations import BotSlot, rows_of
from torchrl_envs_ext.meltingpot.bots.policy_squad import PolicySquad


class CategoricalSquad(PolicySquad):
    @functools.cached_property
    def _estimator(self) -> LogitEstimator:
        return LogitEstimator(self.calls.policy.network, self.observations)

    def choose(self, seat: BotSlot) -> np.ndarray:
        calls = self.calls
        return calls.call_alone(calls.policy, calls.blank(len(seat.players)), seat)

    def act_together(self, seats: Sequence[BotSlot], actions: np.ndarray) -> Sequence[BotSlot]:
        try:
            if _rounds_coarsely():
                return seats
            with torch.no_grad(), threads_at_most(self.observations.threads):
                seen = {name: self._observe(name, seats) for name in self.calls.names}
                logits, safe_lead = self._estimator(seen)
        except Exception:  # It comes again, in the policy's own words, in the rows that have it.
            return seats
        scores = logits.numpy()
        if not 1 < scores.shape[1] <= self.observations.actions:
            return seats
        with np.errstate(all="ignore"):  # Logits that are not finite give no lead.
            if not self.bot.options.deterministic:
                scores = scores - np.log(_waits(logits, seats).numpy())
            ranked = np.sort(scores)
            settled = ranked[:, -1] - ranked[:, -2] > safe_lead.numpy()
        rows = np.array(rows_of(seats))
        actions[rows, [player for seat in seats for player in seat.players]] = scores.argmax(-1)
        close = set(rows[~settled].tolist())
        return [seat for seat in seats if seat.row in close]

    def _observe(self, name: str, seats: Sequence[BotSlot]) -> torch.Tensor:
        if name == "RGB" and self._estimator.takes_codes:
            return torch.from_numpy(self.observations.codes(seats))
        return self.calls.observe(name, seats)


def _rounds_coarsely() -> bool:
    """Returns whether torch was told that it may multiply in 16 bits on the CPU."""
    return torch.is_autocast_enabled("cpu") or torch.get_float32_matmul_precision() == "medium"


def _waits(logits: torch.Tensor, seats: Sequence[BotSlot]) -> torch.Tensor:
    """Returns what torch would draw for each seat: it samples the greatest probability / wait."""
    waits, generator = torch.empty_like(logits), torch.Generator()
    for seat, own in zip(seats, waits.split([len(seat.players) for seat in seats]), strict=True):
        own.exponential_(generator=generator.manual_seed(seat.seed))
    return waits
