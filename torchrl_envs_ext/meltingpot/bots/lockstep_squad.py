"""Plays any policy in `Lockstep`, until it does something that its episodes cannot share."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from tensordict import TensorDict

from torchrl_envs_ext.meltingpot.bots.isolation import PolicyImage, seeded
from torchrl_envs_ext.meltingpot.bots.lockstep import (
    CannotShare,
    Lockstep,
    RowTensors,
    separate,
)
from torchrl_envs_ext.meltingpot.bots.observations import BotSlot
from torchrl_envs_ext.meltingpot.bots.policy_squad import PolicySquad

# A shared call takes about as long as this many calls for one episode.
_ROWS_THAT_A_CALL_COSTS = 2


class _Form(NamedTuple):
    """A TensorDict without its tensors. An entry is a `_Form`, or a tensor's type and shape."""

    batch_size: torch.Size
    device: torch.device | None
    entries: tuple[tuple[str, Any], ...]

    def filled(self, tensors: Iterator[torch.Tensor]) -> TensorDict:
        values = {
            k: v.filled(tensors) if type(v) is _Form else next(tensors) for k, v in self.entries
        }
        return TensorDict(values, self.batch_size, device=self.device)


def _take_apart(data: TensorDict, count: int, leaves: list[Sequence[torch.Tensor]]) -> _Form:
    """Returns the form, and appends each leaf's tensors, by row."""
    entries: dict[str, Any] = {}
    for key, value in data.items():
        if type(value) is TensorDict:
            entries[key] = _take_apart(value, count, leaves)
        else:
            leaves.append(rows := separate(value, count))
            entries[key] = rows[0].dtype, rows[0].device, rows[0].shape
    return _Form(data.batch_size, data.device, tuple(entries.items()))


@dataclasses.dataclass
class _Memory:
    """What an episode's last call left in its TensorDict, while the policy is shared."""

    form: _Form
    tensors: Sequence[torch.Tensor]


class _Own(NamedTuple):
    """An episode's own copy of the policy, and its TensorDict."""

    policy: Any
    data: TensorDict


class LockstepSquad(PolicySquad):
    """A frame that cannot be shared is undone. From then on, each episode has its own copy."""

    _shares = True

    @functools.cached_property
    def _pristine(self) -> PolicyImage:
        return PolicyImage(self.calls.policy)

    def start(self, seat: BotSlot) -> None:
        seat.state = _Memory(_take_apart(self.calls.blank(len(seat.players)), 1, []), ())

    def choose(self, seat: BotSlot) -> np.ndarray:
        if isinstance(memory := seat.state, _Memory):
            seat.state = _Own(self.bot.copy(), memory.form.filled(iter(memory.tensors)))
        return self.calls.call_alone(seat.state.policy, seat.state.data, seat)

    def act_together(self, seats: Sequence[BotSlot], actions: np.ndarray) -> Sequence[BotSlot]:
        sharing = [seat for seat in seats if self._shares and isinstance(seat.state, _Memory)]
        cohorts = self._cohorts(sharing)
        if len(sharing) <= _ROWS_THAT_A_CALL_COSTS * len(cohorts):
            return seats
        spares: list[list[tuple[torch.Tensor, int]]] = []
        try:
            before = self._pristine.content
            spares = [[(t.clone(), t._version) for t in seat.state.tensors] for seat in sharing]
            outcomes = [each for alike in cohorts for each in self._call(alike)]
            if PolicyImage(self.calls.policy).content != before:
                raise CannotShare
        except BaseException as error:
            self._shares = False
            for seat, kept in zip(sharing, spares, strict=False):
                pairs = zip(seat.state.tensors, kept, strict=True)
                seat.state.tensors = [t if t._version == v else spare for t, (spare, v) in pairs]
            if not isinstance(error, CannotShare | Exception):
                raise
            return seats  # A true error comes again, in the rows that have it.
        for seat, memory, chosen in outcomes:
            seat.state = memory
            actions[seat.row].put(seat.players, chosen)
        return [seat for seat in seats if isinstance(seat.state, _Own)]

    def _cohorts(self, seats: Sequence[BotSlot]) -> list[list[BotSlot]]:
        """Groups the seats whose TensorDicts look alike."""
        cohorts = collections.defaultdict(list)
        for seat in seats:
            frame = self.observations.frames[seat.row]
            cohorts[seat.state.form, frame == 0, frame <= self.bot.frame_skip].append(seat)
        return list(cohorts.values())

    def _call(self, seats: Sequence[BotSlot]) -> Iterator[tuple[BotSlot, _Memory, np.ndarray]]:
        calls, first, count = self.calls, seats[0], len(seats)
        remembered = zip(*(seat.state.tensors for seat in seats), strict=True)
        data = first.state.form.filled(map(RowTensors, remembered))
        seen = {n: RowTensors([calls.observe(n, [seat]) for seat in seats]) for n in calls.names}
        frame, seeds = int(self.observations.frames[first.row]), [seat.seed for seat in seats]
        with seeded(0, calls.device) as drawn, torch.no_grad(), Lockstep(seeds, calls.device):
            action = calls.call(calls.policy, data, seen, frame)
        if any(drawn):
            raise CannotShare
        leaves: list[Sequence[torch.Tensor]] = []
        form = _take_apart(data, count, leaves)
        for seat, own, *tensors in zip(seats, separate(action, count), *leaves, strict=True):
            yield seat, _Memory(form, tensors), calls.checked(own, len(seat.players))
