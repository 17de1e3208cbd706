"""Runs a puppeteer that we have no rule for: its own class, for one player at a time."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.bots.base import stock_timesteps
from torchrl_envs_ext.meltingpot.bots.observations import BotObservations, Viewers
from torchrl_envs_ext.meltingpot.bots.puppeteers.base import Puppeteer, SeedOf
from torchrl_envs_ext.meltingpot.stock.seeding import seeded_globals
from torchrl_envs_ext.protocol import Failures


class OneByOnePuppeteer(Puppeteer):
    def __init__(self, bot: str, builder: Callable[[], Any], observations: BotObservations) -> None:
        self._bot, self._builder, self._observations = bot, builder, observations
        self._slots: dict[int, tuple[Any, list[Any]]] = {}

    def start(self, row: int, players: Sequence[int], seed: int) -> list[int]:
        states, seeds = [], []
        with seeded_globals(seed):
            puppeteer = self._builder()
            for _ in players:
                states.append(puppeteer.initial_state())
                seeds.append(random.getrandbits(32))
        self._slots[row] = puppeteer, states
        return seeds

    def step(
        self, rows: np.ndarray, players: np.ndarray, seed_of: SeedOf
    ) -> tuple[np.ndarray, Failures]:
        goals: list[np.ndarray | None] = []
        failures: Failures = {}
        for row in dict.fromkeys(rows.tolist()):
            slot = Viewers(row, tuple(players[rows == row].tolist()))
            try:
                goals += self._goals(slot, seed_of(row))
            except Exception as error:
                goals += [None] * len(slot.players)
                failures[row] = error
        unused = np.zeros_like(next((goal for goal in goals if goal is not None), ()))
        return np.stack([unused if goal is None else goal for goal in goals]), failures

    def _goals(self, slot: Viewers, seed: int) -> list[np.ndarray]:
        (puppeteer, states), goals = self._slots[slot.row], []
        timesteps = stock_timesteps(self._observations, slot)
        with seeded_globals(seed):
            for i, given in enumerate(timesteps):
                originals = {name: np.copy(value) for name, value in given.observation.items()}
                passed_on, states[i] = puppeteer.step(given, states[i])
                seen = passed_on.observation
                changed = [k for k, v in originals.items() if not np.array_equal(seen.get(k), v)]
                if passed_on.step_type != given.step_type:
                    changed.append("the step type")
                if changed or "GOAL" not in seen:
                    fault = f"changed {', '.join(changed)}" if changed else "gave no goal"
                    raise ValueError(
                        f"The puppeteer of the bot {self._bot} {fault}. It must add the "
                        'observation "GOAL", and leave the rest of the timestep as it is.'
                    )
                goals.append(np.asarray(seen["GOAL"]))
        return goals

    def save(self, row: int) -> None:
        return None

    def load(self, row: int, saved: Mapping[str, np.ndarray]) -> None:
        raise ValueError(
            f"The puppeteer of the bot {self._bot} is not the one whose memory was saved. Load "
            "the state with the Melting Pot that saved it."
        )
