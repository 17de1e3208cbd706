"""What a bot is, and the two plainest: standing still, and random play."""

from __future__ import annotations

import abc
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.bots.catalogue import NOOP_BOT
from torchrl_envs_ext.meltingpot.bots.observations import BotObservations, BotSlot, Viewers
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.protocol import Failures

Memory = dict[str, np.ndarray]


class BotRunner:
    """One bot, in all the rows of a batch that it was drawn for.

    A subclass overrides `play`, which needs no Python for each row, or else `act` or `choose`.

    Attributes:
        slots: By row.
    """

    def __init__(self, observations: BotObservations) -> None:
        self.observations, self.slots = observations, dict[int, BotSlot]()
        self._taken = np.zeros(observations.rewards.shape, np.bool_)

    def enter(self, slot: BotSlot) -> None:
        self.start(slot)
        self.slots[slot.row], self._taken[slot.row, slot.players] = slot, True

    def leave(self, row: int) -> None:
        if self.slots.pop(row, None):
            self._taken[row] = False

    def places(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the row and the index of each of its players in a mask's rows, in order."""
        return np.divmod((self._taken & rows[:, None]).ravel().nonzero()[0], self._taken.shape[1])

    def start(self, slot: BotSlot) -> None:
        """Takes a slot, in a game that has just been reset."""

    def play(self, rows: np.ndarray, actions: np.ndarray) -> Failures:
        """Writes its players' `actions` in a mask's rows. They start at 0, and are kept."""
        due = [self.slots[row] for row in rows.nonzero()[0].tolist() if row in self.slots]
        return self.act(due, actions) if due else {}

    def act(self, slots: Sequence[BotSlot], actions: np.ndarray) -> Failures:
        """As `play`, given the slots."""
        failures = {}
        for slot in slots:
            try:
                actions[slot.row].put(slot.players, self.choose(slot))
            except Exception as error:
                failures[slot.row] = error
        return failures

    def choose(self, slot: BotSlot) -> Sequence[int] | np.ndarray:
        """Returns the actions of one slot's players."""
        raise NotImplementedError

    def save(self, row: int) -> Memory:
        """Returns what it remembers of a row's episode, if its bot has a `memory_format`."""
        return {}

    def load(self, row: int, saved: Memory) -> None:
        """Goes on from what `save` gave. `start` has been called, and the frames are restored."""


class Bot(abc.ABC):
    """A way to play. It is pickled to workers, and keeps nothing between episodes."""

    identity: str
    """Equal for bots that play alike; saved states are checked against it."""
    needs_workers = False
    """Whether each row costs it so much Python that a batch is faster in processes."""
    episode_bytes = 0
    """The memory that it may need for each episode in play, where that is much."""
    roles: Collection[str] | None = None
    """The roles that it is drawn for, unless the user lists others; None for all."""
    runs_on = "python"
    """Or "kernel", the engine's own, or "tensorflow"."""
    memory_format: str | None = None
    """Names the form of its runner's `save`. With None, a loaded episode is played again."""

    def check_game(self, blueprint: Blueprint, engine: str) -> None:  # noqa: B027
        """Refuses a game that it cannot play, and warns of one that it was not made for."""

    @abc.abstractmethod
    def join(self, observations: BotObservations) -> BotRunner:
        """Returns what plays for it in one batch of games."""


class NoopBot(Bot):
    identity = memory_format = NOOP_BOT

    def join(self, observations: BotObservations) -> BotRunner:
        return _NoopRunner(observations)


class _NoopRunner(BotRunner):
    def play(self, rows: np.ndarray, actions: np.ndarray) -> Failures:
        return {}


class RandomBot(Bot):
    identity = memory_format = "random"

    def join(self, observations: BotObservations) -> BotRunner:
        return _RandomRunner(observations)


class _RandomRunner(BotRunner):
    """Plays what `slot.draws.randrange(actions)` would give, drawn for many frames at once."""

    _FRAMES = 256

    def __init__(self, observations: BotObservations) -> None:
        super().__init__(observations)
        kind = np.min_scalar_type(observations.actions)
        self._drawn = np.zeros((*self._taken.shape, self._FRAMES), kind)

    def start(self, slot: BotSlot) -> None:
        slot.state = np.zeros(0, np.uint32)  # Actions that were drawn, and are not yet due.

    def play(self, rows: np.ndarray, actions: np.ndarray) -> Failures:
        places = self.places(rows)
        frames = self.observations.frames[places[0]] % self._FRAMES
        if not frames.all():
            for row in np.unique(places[0][frames == 0]).tolist():
                self._draw(self.slots[row])
        actions[places] = self._drawn[*places, frames]
        return {}

    def _draw(self, slot: BotSlot) -> None:
        choices, count = self.observations.actions, self._FRAMES * len(slot.players)
        while len(slot.state) < count:
            # `randrange` takes the top bits of a word, and again if they are too large.
            words = np.frombuffer(slot.draws.randbytes(8 * count), "<u4")
            tried = words >> (32 - choices.bit_length())
            slot.state = np.concatenate([slot.state, tried[tried < choices]])
        self._drawn[slot.row, slot.players] = slot.state[:count].reshape(self._FRAMES, -1).T
        slot.state = slot.state[count:]

    def load(self, row: int, saved: Memory) -> None:
        for _ in range(0, self.observations.frames[row], self._FRAMES):
            self._draw(self.slots[row])


def stock_timesteps(observations: BotObservations, slot: Viewers) -> list[Any]:
    """Returns what a stock scenario would send to the bots of a slot's players now."""
    import dm_env

    row, players, rewards = slot.row, slot.players, observations.rewards[slot.row].copy()
    first = Viewers(row, players[:1])
    own = {name: observations.read(name, [slot]) for name in observations.names}
    world = {name: observations.read(name, [first])[0] for name in observations.world_names}
    collective = own.pop("COLLECTIVE_REWARD")[0]
    begun = observations.frames[row] > 0
    kind, discount = (dm_env.StepType.MID, 1.0) if begun else (dm_env.StepType.FIRST, 0.0)
    return [
        dm_env.TimeStep(
            kind,
            rewards[player, ...],
            discount,
            {"COLLECTIVE_REWARD": collective, **{k: v[i, ...] for k, v in own.items()}, **world},
        )
        for i, player in enumerate(players)
    ]
