"""A user's own `BatchSimulator`."""

import numpy as np
import pytest
import torch
from cases import QUICK_CHECKS
from toy import Counters
from toy_env import play

from torchrl_envs_ext import testing
from torchrl_envs_ext.core.resumable import ResumableEnv


class CountersEnv(ResumableEnv):
    def __init__(self, **kwargs):
        super().__init__(Counters, **{"num_workers": 0, "max_steps": 7, **kwargs})


@pytest.mark.parametrize("check", QUICK_CHECKS)
def test_conformance(check):
    check(CountersEnv)


def test_workers_split_it_and_states_cross_over(closing):
    local = closing(CountersEnv(seed=0, num_envs=5, frame_skip=2))
    split = closing(CountersEnv(seed=0, num_envs=5, frame_skip=2, num_workers=2))
    testing.assert_same(play(local, local.reset(), 10), play(split, split.reset(), 10))
    assert split._call("total") == local._call("total") == local.observe()["total"][:, 0].tolist()
    split.reset()
    split.load_state_dict(local.state_dict())
    testing.assert_same(play(local, local.observe(), 10), play(split, split.observe(), 10))


def test_long_and_uneven_episodes_are_saved(closing):
    env, other = (closing(CountersEnv(seed=seed, num_envs=3, max_steps=None)) for seed in (0, 1))
    data, random = env.reset(), np.random.default_rng(0)
    for _ in range(300):
        moving = torch.from_numpy(random.random(3) < [1, 0.5, 0.1])
        data = env.step_mdp(env.rand_step(data.set("_step", moving)))
    other.load_state_dict(env.state_dict())
    testing.assert_same(play(other, other.observe(), 200), play(env, env.observe(), 200))
    assert torch.equal(other.state_dict()["actions"], env.state_dict()["actions"])
