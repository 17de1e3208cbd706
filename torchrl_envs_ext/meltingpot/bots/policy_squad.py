"""What the two ways of calling a policy for a whole batch have in common."""

from __future__ import annotations

import abc
import functools
from collections.abc import Sequence

import numpy as np

from torchrl_envs_ext.meltingpot.bots.base import BotRunner
from torchrl_envs_ext.meltingpot.bots.copied_policy import CopiedPolicy
from torchrl_envs_ext.meltingpot.bots.observations import BotObservations, BotSlot
from torchrl_envs_ext.meltingpot.bots.policy_calls import PolicyCalls
from torchrl_envs_ext.protocol import Failures


class PolicySquad(BotRunner):
    """Serves the seats together where that gives each the actions of a call of its own."""

    def __init__(self, bot: CopiedPolicy, observations: BotObservations) -> None:
        super().__init__(observations)
        self.bot = bot

    @functools.cached_property
    def calls(self) -> PolicyCalls:
        return PolicyCalls(self.bot, self.observations)

    def start(self, seat: BotSlot) -> None:
        _ = self.calls  # A policy that reads what it may not is refused at the reset.

    @abc.abstractmethod
    def act_together(self, seats: Sequence[BotSlot], actions: np.ndarray) -> Sequence[BotSlot]:
        """Writes some seats' actions, and returns the seats that need a call of their own."""

    def act(self, seats: Sequence[BotSlot], actions: np.ndarray) -> Failures:
        if (skip := self.bot.frame_skip) != 1:
            seats = [seat for seat in seats if not self.observations.frames[seat.row] % skip]
        for seat in seats:
            seat.seed = seat.draws.getrandbits(63)
        return super().act(seats and self.act_together(seats, actions), actions)
