"""Runs a `Rule` for a batch of games, and keeps its memory."""

from __future__ import annotations

import functools
import random
from collections.abc import Mapping, Sequence

import numpy as np

from torchrl_envs_ext.meltingpot.bots.observations import BotObservations
from torchrl_envs_ext.meltingpot.bots.puppeteers.base import Puppeteer, SeedOf
from torchrl_envs_ext.meltingpot.bots.puppeteers.rule import Moment, Rule
from torchrl_envs_ext.protocol import Failures


class BatchedPuppeteer(Puppeteer):
    def __init__(self, bot: str, rule: Rule, observations: BotObservations) -> None:
        self._bot, self._rule, self._observations = bot, rule, observations
        self._goals = np.stack(rule.goals)
        self._memory = {
            name: np.full((*observations.rewards.shape, *np.shape(blank)), blank)
            for name, blank in rule.blank.items()
        }
        self._cell_colours = np.zeros((3, 0), np.int64)

    def start(self, row: int, players: Sequence[int], seed: int) -> list[int]:
        for name in self._rule.reads:
            if name not in self._observations.names:
                raise ValueError(
                    f"The bot {self._bot} reads the observation {name!r}, which this substrate "
                    "lacks. It was made for another one."
                )
        for name, blank in self._rule.blank.items():
            self._memory[name][row] = blank
        generator, seeds = random.Random(seed), []
        for _ in players:
            self._rule.draw_at_start(generator)
            seeds.append(generator.getrandbits(32))
        return seeds

    def step(
        self, rows: np.ndarray, players: np.ndarray, seed_of: SeedOf
    ) -> tuple[np.ndarray, Failures]:
        generators: dict[int, random.Random] = {}

        def generator(entry: int) -> random.Random:
            if (row := int(rows[entry])) not in generators:
                generators[row] = random.Random(seed_of(row))
            return generators[row]

        now = Moment(
            self._observations.frames[rows],
            lambda name: self._observations.read_each(name, rows, players),
            functools.partial(self._colours, rows, players),
            generator,
        )
        memory = {name: kept[rows, players] for name, kept in self._memory.items()}
        chosen = self._rule.choose(now, memory)
        for name, kept in self._memory.items():
            kept[rows, players] = memory[name]
        return self._goals.take(chosen, axis=0), {}

    def _colours(self, rows: np.ndarray, players: np.ndarray) -> tuple[np.ndarray, int]:
        seen = self._observations
        codes = seen.codes_each(rows, players).reshape(len(rows), -1)
        if len(new := seen.cell_pictures(self._cell_colours.shape[1])):
            self._cell_colours = np.hstack([self._cell_colours, new.sum((1, 2), np.int64).T])
        return self._cell_colours.take(codes, axis=1).sum(2).T, codes.shape[1] * seen.cell_size**2

    def save(self, row: int) -> dict[str, np.ndarray]:
        return {name: kept[row].copy() for name, kept in self._memory.items()}

    def load(self, row: int, saved: Mapping[str, np.ndarray]) -> None:
        shapes = {name: kept.shape[1:] for name, kept in self._memory.items()}
        if {name: np.shape(value) for name, value in saved.items()} != shapes:
            raise ValueError(
                f"The saved memory does not fit the puppeteer of the bot {self._bot}. Load the "
                "state with the Melting Pot that saved it."
            )
        for name, kept in self._memory.items():
            kept[row] = saved[name]
