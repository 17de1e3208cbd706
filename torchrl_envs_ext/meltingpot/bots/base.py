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


class BotRunner(abc.ABC):
    """One bot, in all the rows of a batch that it was drawn for."""

    def __init__(self, observations: BotObservations) -> None:
        self.observations = observations

    def start(self, seat: BotSlot) -> None:  # noqa: B027
        """Takes a seat, in a game that has just been reset."""

    @abc.abstractmethod
    def choose(self, seat: BotSlot) -> Sequence[int] | np.ndarray:
        """Returns the actions of one seat's players."""

    def act(self, seats: Sequence[BotSlot], actions: np.ndarray) -> Failures:
        """Writes the seats' entries of `actions`. These start at 0, and keep their values."""
        failures = {}
        for seat in seats:
            try:
                actions[seat.row].put(seat.players, self.choose(seat))
            except Exception as error:
                failures[seat.row] = error
        return failures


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

    @abc.abstractmethod
    def join(self, observations: BotObservations) -> BotRunner:
        """Returns what plays for it in one batch of games."""


class NoopBot(Bot):
    identity = NOOP_BOT

    def join(self, observations: BotObservations) -> BotRunner:
        return _NoopSquad(observations)


class _NoopSquad(BotRunner):
    def choose(self, seat: BotSlot) -> list[int]:
        return [0] * len(seat.players)

    def act(self, seats: Sequence[BotSlot], actions: np.ndarray) -> Failures:
        return {}


class RandomBot(Bot):
    identity = "random"

    def join(self, observations: BotObservations) -> BotRunner:
        return _RandomSquad(observations)


class _RandomSquad(BotRunner):
    def choose(self, seat: BotSlot) -> list[int]:
        return [seat.draws.randrange(self.observations.actions) for _ in seat.players]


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
