"""A stock bot: a saved model, alone or under a puppeteer."""

from __future__ import annotations

import importlib.util
import random

import numpy as np

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.bots import models, puppeteers
from torchrl_envs_ext.meltingpot.bots.base import Bot, BotRunner, Memory
from torchrl_envs_ext.meltingpot.bots.observations import BotObservations, BotSlot
from torchrl_envs_ext.meltingpot.bots.saved_models.conversion import examine
from torchrl_envs_ext.meltingpot.bots.saved_models.on_kernel import KernelPlayers
from torchrl_envs_ext.meltingpot.bots.saved_models.on_tensorflow import TensorFlowPlayers
from torchrl_envs_ext.meltingpot.bots.saved_models.players import ModelPlayers
from torchrl_envs_ext.protocol import Failures

_PUPPETEER = "puppeteer/"


class StockBot(Bot):
    def __init__(self, name: str) -> None:
        self.identity, folder = name, models.locate(name)
        if folder is None:
            raise FileNotFoundError(
                f"The bot {name} needs the saved model {models.model_of(name)}, which has not "
                f"been fetched. Run `{models.COMMAND}`."
            )
        self.model = model = examine(folder)
        if model.obstacle and importlib.util.find_spec("tensorflow") is None:
            raise ImportError(
                f"The bot {name} needs TensorFlow, since the kernel does not know its network: "
                f"{model.obstacle}. Run: {_checks.install_command('bots')}"
            )
        self.runs_on = "tensorflow" if model.obstacle else "kernel"
        batched = puppeteers.is_batched(name)
        self.needs_workers = bool(model.obstacle) or not batched
        self.memory_format = f"{self.runs_on} {model.digest}" if batched else None

    def join(self, observations: BotObservations) -> BotRunner:
        kind = TensorFlowPlayers if self.model.obstacle else KernelPlayers
        return StockRunner(observations, self.identity, kind(self.model, observations))


class StockRunner(BotRunner):
    def __init__(self, observations: BotObservations, name: str, model: ModelPlayers) -> None:
        super().__init__(observations)
        self._name, self._model = name, model
        self._puppeteer, self._checked = puppeteers.join(name, observations), False
        given = {"RGB", "GOAL"} if self._puppeteer else {"RGB"}
        self._vectors = [each for each in model.shapes if each not in given]

    def start(self, slot: BotSlot) -> None:
        if not self._checked:
            self._check_observations(slot)
        # Stock seeds each player's network from Python's generator, as its puppeteers draw.
        seed = puppeteers.frame_seed(slot.first_seed, -1)
        if self._puppeteer:
            seeds = self._puppeteer.start(slot.row, slot.players, seed)
        else:
            draws = random.Random(seed)
            seeds = [draws.getrandbits(32) for _ in slot.players]
        self._model.start(slot.row, slot.players, seeds)

    def _check_observations(self, slot: BotSlot) -> None:
        seen = self.observations
        for name, shape in self._model.shapes.items():
            if name == "GOAL" and self._puppeteer:
                continue
            if name not in (*seen.names, *seen.world_names):
                raise self._misfit(f"reads {name}, which this game does not show")
            if (own := seen.read(name, [slot]).shape[1:]) != shape:
                raise self._misfit(f"reads {name} of shape {shape}, and this game's is {own}")
        self._checked = True

    def _misfit(self, fact: str) -> ValueError:
        return ValueError(f"The bot {self._name} {fact}. It was made for another substrate.")

    def play(self, rows: np.ndarray, actions: np.ndarray) -> Failures:
        rows, players = self.places(rows)
        failures: Failures = {}
        vectors = {}
        if self._puppeteer and len(rows):
            vectors["GOAL"], failures = self._puppeteer.step(rows, players, self._frame_seed)
            if failures:
                kept = ~np.isin(rows, [*failures])
                rows, players, vectors["GOAL"] = rows[kept], players[kept], vectors["GOAL"][kept]
        if not len(rows):
            return failures
        for name in self._vectors:
            vectors[name] = self.observations.read_each(name, rows, players)
        chosen, count = self._model.step(rows, players, vectors), self.observations.actions
        for entry in ((chosen < 0) | (chosen >= count)).nonzero()[0].tolist():
            fact = f"chose action {chosen[entry]}, but this game has {count}"
            failures[int(rows[entry])] = self._misfit(fact)
        actions[rows, players] = chosen
        return failures

    def _frame_seed(self, row: int) -> int:
        return puppeteers.frame_seed(self.slots[row].first_seed, int(self.observations.frames[row]))

    def save(self, row: int) -> Memory:
        players = self.slots[row].players
        saved = {name: array[row, players] for name, array in self._model.memory.items()}
        theirs = (self._puppeteer and self._puppeteer.save(row)) or {}
        return saved | {_PUPPETEER + name: array for name, array in theirs.items()}

    def load(self, row: int, saved: Memory) -> None:
        for name, array in self._model.memory.items():
            array[row, self.slots[row].players] = saved[name]
        if self._puppeteer:
            names = [name for name in saved if name.startswith(_PUPPETEER)]
            self._puppeteer.load(row, {n.removeprefix(_PUPPETEER): saved[n] for n in names})
