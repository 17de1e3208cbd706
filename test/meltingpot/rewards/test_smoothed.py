"""`SmoothedRewards`, and a scenario's `background_rewards`."""

import pytest
import torch
from torchrl.envs.utils import check_env_specs

from torchrl_envs_ext import MeltingpotEnv, MeltingpotScenarioEnv, SharedReward, SmoothedRewards

HARVEST = "commons_harvest__open"
GAME = {"ascii_map": "WWWWWW\nWQAAAW\nWPAAAW\nWQAAAW\nWWWWWW", "num_players": 3, "seed": 0}
SHOWN = ("observation", "SMOOTHED_REWARDS")


def fading(rewards, starts, decay):
    sums = [torch.zeros_like(rewards[:, 0])]
    for paid, start in zip(rewards.unbind(1), starts.unbind(1), strict=True):
        sums.append(decay * sums[-1] * ~start + paid)
    return torch.stack(sums[1:], 1)


def played(env):
    check_env_specs(env)
    torch.manual_seed(0)
    data = env.rollout(20, break_when_any_done=False)["next"]
    return data, data["done"].roll(1, 1)


@pytest.mark.oldest
def test_each_player_sees_its_own_first_and_then_the_others_in_turn(closing):
    groups = {"a": ["player_0"], "b": ["player_1", "player_2"]}
    env = closing(MeltingpotEnv(HARVEST, num_envs=2, max_steps=12, group_map=groups, **GAME))
    env = env.append_transform(SharedReward()).append_transform(
        SmoothedRewards(gamma=0.5, lmbda=0.8)
    )
    data, starts = played(env)
    sums = fading(torch.cat([data[g, "raw_reward"][..., 0] for g in groups], -1), starts, 0.4)
    expected = torch.stack([sums.roll(-player, -1) for player in range(3)], -2)
    torch.testing.assert_close(torch.cat([data[g, *SHOWN] for g in groups], -2), expected)
    assert sums.any()


@pytest.mark.parametrize("engine", ["native", "lua"])
def test_a_scenarios_bots_come_last(closing, engine):
    options = {"is_focal": [False, True, False], "background": "scripted:greedy", "frame_skip": 2}
    options |= {"num_envs": 2, "num_workers": 0, "engine": engine, "background_rewards": True}
    base = closing(MeltingpotScenarioEnv(HARVEST, **options, **GAME))
    data, starts = played(base.append_transform(SmoothedRewards(gamma=1, lmbda=1)))
    bots = data["agents", *SHOWN][:, -1, 0, 1:]
    assert bots.tolist() == base.background_returns() and bots.all() and not starts.any()
    base.reset()
    earlier = next(
        s["next"] for s in map(base.rand_step, [None] * 9) if s["next", "background_reward"].any()
    )
    snapshot = base.snapshot()
    base.reset()
    assert base.restore(snapshot)["background_reward"].equal(earlier["background_reward"])
