"""A tiny two-player simulator that fails on request. Workers import this: no torch."""

import os
import sys
import time

import numpy as np

from torchrl_envs_ext.protocol import BatchSimulator, Ending, Field, Layout, Simulator

MOVES = 3
RAISE, DIE, HANG, SPIN = range(MOVES, MOVES + 4)


class Walk(Simulator):
    """Every output depends on the seed and on all the actions so far."""

    def __init__(self, length=None, faults=False, picture=4, broken=None):
        self.length, self.faults, self.picture = length, faults, picture
        self.broken = broken
        """A file. While it exists, it names the method that fails."""
        self._fail_in("build")

    def _fail_in(self, method):
        if self.broken and self.broken.exists() and self.broken.read_text() == method:
            raise LookupError(f"broken {method}")

    def layout(self):
        choices = SPIN + 1 if self.faults else MOVES
        return Layout(
            {("position",): Field((2,), np.float64), ("picture",): Field((self.picture,), "u1")},
            {("action",): Field((2,), np.int64, choices=choices)},
            {("reward",): Field((), np.float32)},
        )

    def reset(self, episode, start=0.0):
        self._fail_in("reset")
        self.random = np.random.default_rng(episode.seed)
        self.position = self.random.normal(size=2) + start
        self.left = self.length or int(self.random.integers(3, 9))

    def step(self, actions, rewards):
        action = actions["action",]
        if action[0] == RAISE:
            raise ZeroDivisionError("the toy broke")
        if action[0] == DIE:
            os._exit(3)
        if action[0] == HANG:
            time.sleep(600)
        if action[0] == SPIN:
            print("spinning", flush=True)
            sum(range(10**12))  # Holds the GIL, as an engine does.
        self.position += action + self.random.normal(size=2)
        rewards["reward",] += self.position.sum()
        self.left -= 1
        return Ending.NONE if self.left else Ending.TERMINATED

    def observe(self, out):
        out["position",][...] = self.position
        out["picture",][...] = int(abs(self.position[0]) * 1000) % 256

    def modules(self):
        return sorted(sys.modules)


class Counters(BatchSimulator):
    """Each row adds up its actions, from a start that its seed gives."""

    redraws = True

    def start(self, first, config):
        self.totals, self.config = np.zeros(len(first)), config

    def layout(self):
        number = Field((), np.float64)
        action = Field((), np.int64, choices=MOVES)
        return Layout({("total",): number}, {("action",): action}, {("reward",): number})

    def reset(self, rows, episodes):
        self.totals[rows] = [episodes[row].seed for row in np.flatnonzero(rows)]
        return {}

    def step(self, rows, arrays):
        limit = self.config.max_frames or 2**62
        frames = np.minimum(self.config.frame_skip, limit - arrays.frames[rows])
        arrays.rewards["reward",][rows] = gains = frames * arrays.actions["action",][rows]
        self.totals[rows] += gains
        arrays.frames[rows] += frames
        arrays.endings[rows] = Ending.TRUNCATED * (arrays.frames[rows] == limit)
        return {}

    def observe(self, rows, out):
        out["total",][rows] = self.totals[rows]
        return {}

    def total(self, row):
        return self.totals[row]
