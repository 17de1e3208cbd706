"""Prints the frames a CPU-second of PufferLib 3.0's trainer on a substrate, with `train`'s sizes.

It needs `pip install pufferlib==3.0.0`. It runs in a process of its own, since importing that
changes the warning filters and what Ctrl-C does. The network is `train`'s, in plain torch.
"""

import configparser
import contextlib
import io
import os
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
import torch
from torch import nn

from torchrl_envs_ext import gymnasium_vector_env

WORLDS, STEPS, MINIBATCHES, HIDDEN, CELL_FEATURES, BATCHES = 32, 32, 4, 64, 8, 3


class Network(nn.Module):
    def __init__(self, shape, ids, actions):
        super().__init__()
        self.embedding = nn.EmbeddingBag(ids, CELL_FEATURES, mode="sum")
        self.linear = nn.Linear(shape[0] * shape[1] * CELL_FEATURES, HIDDEN)
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Linear(HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs))
            for outputs in (actions, 1)
        )

    def forward(self, tiles, state=None):
        cells = self.embedding(tiles.flatten(0, -2).int()).view(len(tiles), -1)
        features = self.linear(cells).relu()
        return [head(features) for head in self.heads]

    forward_eval = forward


def measure(substrate):
    import pufferlib
    from pufferlib import pufferl

    games = gymnasium_vector_env(
        substrate, WORLDS, observations="tiles", num_threads=1, autoreset_mode="SameStep"
    )
    space, actions = games.single_observation_space["TILES"], int(games.single_action_space.n)

    class Env(pufferlib.PufferEnv):
        single_observation_space, num_agents = space, games.num_envs
        single_action_space = gymnasium.spaces.Discrete(actions)

        def reset(self, seed=None):
            self.observations[:] = games.reset(seed=seed)[0]["TILES"]
            return self.observations, []

        def step(self, chosen):
            seen, self.rewards[:], self.terminals[:], *_ = games.step(chosen.astype(np.int64))
            self.observations[:] = seen["TILES"]
            return self.observations, self.rewards, self.terminals, self.truncations, []

    defaults = configparser.ConfigParser()
    defaults.read(Path(pufferlib.__file__).with_name("config") / "default.ini")
    config = {"env": substrate, "use_rnn": False}
    for name, text in defaults["train"].items():
        config[name] = {"True": True, "False": False}.get(text, text)
        with contextlib.suppress(ValueError):
            config[name] = int(text) if text.replace("_", "").isdigit() else float(text)
    config |= {"device": "cpu", "optimizer": "adam", "bptt_horizon": STEPS, "learning_rate": 2e-3}
    config["minibatch_size"] = games.num_envs * STEPS // MINIBATCHES
    trainer = pufferl.PuffeRL(
        config, Env(), Network(space.shape, int(space.high.max()) + 1, actions)
    )
    trainer.print_dashboard = lambda **_: None
    times = []
    for _ in range(BATCHES + 1):
        trainer.evaluate()
        trainer.train()
        times.append(time.process_time())
    trainer.utilization.stop()
    return BATCHES * WORLDS * STEPS / (times[-1] - times[0])


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        os.chdir(folder)  # Its import makes a link here.
        rate = measure(sys.argv[1])
    print(rate)
