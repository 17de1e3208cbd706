"""What a bot is, and those that need no torch: stock bots and random play."""

from __future__ import annotations

import abc
import functools
import importlib.util
import os
import random
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.catalogue import stock
from torchrl_envs_ext.meltingpot.scenarios import models
from torchrl_envs_ext.meltingpot.scenarios.catalogue import NOOP_BOT, bot_configs
from torchrl_envs_ext.meltingpot.scenarios.observations import BotObservations
from torchrl_envs_ext.meltingpot.stock.blueprint import seeded_globals

Act = Callable[[], Sequence[int] | np.ndarray]
"""Returns the actions of a bot's players, for the game's current frame."""


class Bot(abc.ABC):
    """A way to play. It is pickled to workers, and keeps nothing between episodes."""

    identity: str
    """Equal for bots that play alike; saved states are checked against it."""

    @abc.abstractmethod
    def start(
        self, observations: BotObservations, players: Sequence[int], draws: random.Random
    ) -> Act:
        """Takes over `players` for one episode. All its chance comes from `draws`."""


class NoopBot(Bot):
    identity = NOOP_BOT

    def start(
        self, observations: BotObservations, players: Sequence[int], draws: random.Random
    ) -> Act:
        return lambda: [0] * len(players)


class RandomBot(Bot):
    identity = "random"

    def start(
        self, observations: BotObservations, players: Sequence[int], draws: random.Random
    ) -> Act:
        return lambda: [draws.randrange(observations.actions) for _ in players]


class StockBot(Bot):
    """A saved model, alone or under a puppeteer, run by stock's own policy classes."""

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

    def start(
        self, observations: BotObservations, players: Sequence[int], draws: random.Random
    ) -> Act:
        policy = _saved_model(self._path)
        # Stock's policies and puppeteers draw from Python's global generator.
        with seeded_globals(draws.getrandbits(64)):
            if build_puppeteer := bot_configs()[self.identity].puppeteer_builder:
                puppets = stock().load("utils.policies.puppet_policy")
                policy = puppets.PuppetPolicy(build_puppeteer(), policy)
            states = [policy.initial_state() for _ in players]

        def act() -> list[int]:
            actions = [0] * len(players)
            with seeded_globals(draws.getrandbits(64)):
                for i, timestep in enumerate(stock_timesteps(observations, players)):
                    actions[i], states[i] = policy.step(timestep, states[i])
            return actions

        return act


def stock_timesteps(observations: BotObservations, players: Sequence[int]) -> list[Any]:
    """Returns what a stock scenario would send to these players' bots now."""
    import dm_env

    game = observations.game
    own = {name: observations.read(name, players) for name in observations.names}
    world = {name: observations.read(name, players[:1])[0] for name in observations.world_names}
    collective = own.pop("COLLECTIVE_REWARD")[0]
    kind, discount = (dm_env.StepType.MID, 1.0) if game.frame else (dm_env.StepType.FIRST, 0.0)
    return [
        dm_env.TimeStep(
            kind,
            game.frame_rewards[player, ...],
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
