"""dm_control and bsuite, against the same environments played directly."""

import functools

import bsuite
import numpy as np
import pytest
import torch
from bsuite.environments import catch
from cases import QUICK_CHECKS, conformance_checks
from dm_control import suite
from tensordict.nn import TensorDictModule
from torchrl.envs import check_env_specs

from torchrl_envs_ext import DMEnv, DMEnvWrapper, testing

CONTROL = [("cartpole", "swingup"), ("walker", "walk"), ("finger", "turn_easy")]
BSUITE = [
    "bandit/0",
    "bandit_noise/0",
    "cartpole/0",
    "catch/0",
    "catch_noise/0",
    "deep_sea_stochastic/0",
    "discounting_chain/0",
    "memory_len/3",
    "mountain_car/0",
    "umbrella_length/3",
]


def control(domain, task):
    return suite.load(domain, task, task_kwargs={"random": 3, "time_limit": 0.2})


def assert_equals_direct_play(env, direct):
    data = env.rollout(300)
    timestep = direct.reset()
    for frame in data:
        timestep = direct.step(frame["action"].numpy()[()])
        observed = timestep.observation
        for key, value in (
            observed.items() if isinstance(observed, dict) else [("observation", observed)]
        ):
            assert np.array_equal(frame["next", key].flatten(), np.ravel(value))
        assert frame["next", "reward"].item() == timestep.reward
        assert frame["next", "done"].item() == timestep.last()
    return data[-1]["next"]


@pytest.mark.parametrize("name", CONTROL)
def test_dm_control_equals_direct_play(closing, name):
    env = closing(DMEnvWrapper(control(*name)))
    last = assert_equals_direct_play(env, control(*name))
    assert last["truncated"] and not last["terminated"]
    check_env_specs(env)


def test_bsuite_equals_direct_play(closing):
    last = assert_equals_direct_play(
        closing(DMEnvWrapper(catch.Catch(seed=1))), catch.Catch(seed=1)
    )
    assert last["terminated"] and not last["truncated"]


@pytest.mark.filterwarnings("ignore:.*no way to be seeded")
@pytest.mark.parametrize("name", BSUITE)
def test_bsuite_specs_and_seeds(closing, name):
    def rollout():
        env = closing(DMEnvWrapper(bsuite.load_from_id(name)))
        check_env_specs(env)
        env.set_seed(5)
        torch.manual_seed(0)
        return env.rollout(30, break_when_any_done=False)

    testing.assert_same(rollout(), rollout())


def test_a_seeded_wrapper_overrides_dm_controls_generator():
    testing.check_seeds(lambda seed: DMEnvWrapper(suite.load("reacher", "easy"), seed=seed), 5)


@pytest.mark.parametrize("check", QUICK_CHECKS)
def test_dm_control_conforms(check):
    factory = functools.partial(control, "cartpole", "swingup")
    check(functools.partial(DMEnv, factory, num_workers=0), 25)


@pytest.mark.parametrize("check", conformance_checks())
def test_bsuite_conforms(check):
    check(functools.partial(DMEnv, catch.Catch, num_workers=0), 25)


@pytest.mark.parametrize("check", [testing.check_frame_skip, testing.check_copies])
def test_a_wrapper_skips_frames_and_is_copied(check):
    check(lambda **kwargs: DMEnvWrapper(catch.Catch(), **kwargs), 25)


def test_dm_control_in_workers_equals_single_envs(closing):
    factory = functools.partial(suite.load, "cartpole", "swingup")
    common = {"max_steps": 4, "float_dtype": torch.float32}
    batch = closing(DMEnv(factory, seed=0, num_envs=2, num_workers=1, **common))
    data = batch.rollout(10, break_when_any_done=False)
    assert data["position"].dtype == data["next", "reward"].dtype == torch.float32
    for row, seed in zip(data, batch.seeds, strict=True):
        actions = iter(row["action"])
        single = closing(DMEnv(factory, seed=seed, **common))
        policy = TensorDictModule(actions.__next__, [], ["action"])
        testing.assert_same(row, single.rollout(10, policy, break_when_any_done=False))
