"""What a bot is, and those that need no torch: stock bots and random play."""

from __future__ import annotations

import abc
import functools
import importlib.util
import os
import sys
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.bots import models
from torchrl_envs_ext.meltingpot.bots.catalogue import NOOP_BOT, bot_configs
from torchrl_envs_ext.meltingpot.bots.observations import BotObservations, BotSlot, Viewers
from torchrl_envs_ext.meltingpot.catalogue import stock
from torchrl_envs_ext.meltingpot.stock.blueprint import seeded_globals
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


class StockBot(Bot):
    """A saved model, alone or under a puppeteer, run by stock's own policy classes."""

    needs_workers = True

    def __init__(self, name: str) -> None:
        self.identity, path = name, models.locate(name)
        no_tensorflow = importlib.util.find_spec("tensorflow") is None
        install = _checks.install_command("bots") if no_tensorflow else ""
        if path is None:
            also = f" It also needs TensorFlow: {install}" if no_tensorflow else ""
            raise FileNotFoundError(
                f"The bot {name} needs the saved model {models.model_of(name)}, which has not "
                f"been fetched. Run `{models.COMMAND}`.{also}"
            )
        if no_tensorflow:
            raise ImportError(f"The bot {name} needs TensorFlow. Run: {install}")
        self._path = str(path)

    def join(self, observations: BotObservations) -> BotRunner:
        return _StockSquad(observations, self.identity, self._path)


class _StockSquad(BotRunner):
    def __init__(self, observations: BotObservations, name: str, path: str) -> None:
        super().__init__(observations)
        self._name, self._path = name, path

    def start(self, seat: BotSlot) -> None:
        policy = _saved_model(self._path)
        # Stock's policies and puppeteers draw from Python's global generator.
        with seeded_globals(seat.draws.getrandbits(64)):
            if build_puppeteer := bot_configs()[self._name].puppeteer_builder:
                puppets = stock().load("utils.policies.puppet_policy")
                policy = puppets.PuppetPolicy(build_puppeteer(), policy)
            seat.state = policy, [policy.initial_state() for _ in seat.players]

    def choose(self, seat: BotSlot) -> list[int]:
        (policy, states), chosen = seat.state, [0] * len(seat.players)
        timesteps = stock_timesteps(self.observations, seat)
        with seeded_globals(seat.draws.getrandbits(64)):
            for i, timestep in enumerate(timesteps):
                chosen[i], states[i] = policy.step(timestep, states[i])
        if not 0 <= min(chosen) <= max(chosen) < self.observations.actions:
            raise ValueError(
                f"The bot {self._name} chose {chosen}, but this substrate has "
                f"{self.observations.actions} actions. It was made for another one."
            )
        return chosen


def stock_timesteps(observations: BotObservations, seat: Viewers) -> list[Any]:
    """Returns what a stock scenario would send to the bots of a seat's players now."""
    import dm_env

    row, players, rewards = seat.row, seat.players, observations.rewards[seat.row].copy()
    first = Viewers(row, players[:1])
    own = {name: observations.read(name, [seat]) for name in observations.names}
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


@functools.lru_cache(maxsize=32)
def _saved_model(path: str) -> Any:
    """Loads a model once a process: its state is all in the arguments of its calls."""
    with seeded_globals(0):  # Importing and loading draw names at random.
        first = "tensorflow" not in sys.modules
        tensorflow = _checks.require("tensorflow", "bots")
        if first:  # It would reserve every GPU's memory, and start threads for every core.
            tensorflow.config.set_visible_devices([], "GPU")
            tensorflow.config.threading.set_intra_op_parallelism_threads(1)
            tensorflow.config.threading.set_inter_op_parallelism_threads(1)
        policies = stock().load("utils.policies.saved_model_policy")
        try:
            return policies.SavedModelPolicy(path)
        except Exception as error:
            raise OSError(
                f"The saved model in {path} did not load ({type(error).__name__}: {error}). "
                f"If it is damaged, delete that folder and run `{models.COMMAND}`."
            ) from error


def named_bot(name: str) -> Bot:
    """Returns "random", "noop_bot" or another stock bot."""
    for kind in (NoopBot, RandomBot):
        if name == kind.identity:
            return kind()
    if name not in bot_configs() and os.path.isfile(name):
        raise ValueError(f"{name} is a file, and text names a bot. Pass load_policy({name!r}).")
    return StockBot(_checks.one_of("bot", name, [*bot_configs(), NOOP_BOT, RandomBot.identity]))
