"""Trained players reach rules that random ones never do. Their recorded actions need no bots."""

import bot_play
import numpy as np
import pytest
import torch
from both_engines import compare

from torchrl_envs_ext import MeltingpotEnv

GAMES = bot_play.recorded()


@pytest.mark.parametrize("name", GAMES)
def test_the_bots_actions_earn_their_recorded_rewards(name):
    actions, rewards = GAMES[name]
    script = iter(torch.from_numpy(actions).long())
    with MeltingpotEnv(name, seed=bot_play.SEED, observations="tiles", world_rgb=False) as env:
        data = env.rollout(
            len(actions),
            lambda data: data.set(("agents", "action"), next(script)),
            break_when_any_done=False,
            trust_policy=True,
        )
    assert np.array_equal(data["next", "agents", "reward"][..., 0], rewards)


@pytest.mark.sweep
@pytest.mark.parametrize("name", GAMES)
def test_both_engines_play_the_bots_actions_alike(name):
    actions, rewards = GAMES[name]
    seen = compare(name, len(actions), seed=bot_play.SEED, script=actions)
    assert seen["any reward"] >= rewards[: len(actions) - seen["ending"]].any(1).sum() > 0
