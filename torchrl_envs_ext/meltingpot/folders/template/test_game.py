"""Run it with `pytest`."""

from pathlib import Path

import torch

from torchrl_envs_ext import MeltingpotEnv


def test_a_ripe_berry_pays_and_a_rotten_one_costs():
    for state, reward in ("ripe", 1.0), ("rotten", -1.0):
        with MeltingpotEnv(Path(__file__).parent, seed=0) as env:
            env.reset()
            env.set_states("berry", state)
            berry, players = env.objects("berry")["position"][0], torch.arange(env.n_agents)
            data = env.move("avatar", berry, where=players == 0)
            data["agents", "action"] = torch.zeros_like(players)
            assert env.step(data)["next", "agents", "reward"][0] == reward
