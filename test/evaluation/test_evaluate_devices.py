"""`evaluate` with a policy on another device."""

import pandas as pd
import pytest
import torch
from scenario_policies import ACTION

from torchrl_envs_ext import MeltingpotEnv, PlayerPolicy, evaluate

HARVEST = "commons_harvest__open"
SHORT = {"episodes": 2, "max_steps": 25, "deterministic": True, "num_workers": 0, "progress": False}


@pytest.mark.parametrize(
    ("observations", "memory"), [("tiles", False), ("tiles", True), ("rgb", False)]
)
def test_a_player_policy_plays_as_on_the_cpu(closing, device, observations, memory):
    torch.manual_seed(0)
    game = {"ascii_map": "WWWWWWW\nWAAAAAW\nWAQAQAW\nWAAPAAW\nWWWWWWW", "num_players": 3}
    env = closing(MeltingpotEnv(HARVEST, observations=observations, **game))
    policy = PlayerPolicy(env, hidden=16, memory=memory)
    policy.network.head[-1].bias.data[1] = 1e-3  # It must not stand still throughout.
    expected = evaluate(policy, **SHORT).episodes
    pd.testing.assert_frame_equal(evaluate(policy.to(device), **SHORT).episodes, expected)
    assert expected["focal_per_capita_return"].any()
    assert {each.device for each in policy.parameters()} == {torch.device(device)}


class Sampler(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(3, 8)

    def forward(self, data):
        logits = self.head(data["agents", "observation", "RGB"].float().mean((-3, -2)) / 255)
        return data.set(ACTION, (logits + 9 * torch.rand_like(logits)).argmax(-1))


def test_a_users_policy_is_called_and_seeded_on_its_device(device, tmp_path):
    policy, options = Sampler().to(device), {**SHORT, "progress_file": tmp_path / "progress"}
    first, second = (evaluate(policy, HARVEST, **options).episodes for _ in range(2))
    pd.testing.assert_frame_equal(first, second)
    assert first["focal_events"][0] != first["focal_events"][1]
