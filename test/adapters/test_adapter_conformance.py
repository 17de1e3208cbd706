"""The manual's shared promises hold through each adapter, and each argument has an effect."""

import copy
import functools
import sys

import numpy as np
import pytest
import torch
from adapter_envs import SB3, AdapterEnv, Gymnasium, PettingZoo, Vector
from cases import ALL_CHECKS, QUICK_CHECKS
from gymnasium.utils.env_checker import data_equivalence

from torchrl_envs_ext import (
    gymnasium_env,
    gymnasium_vector_env,
    pettingzoo_env,
    sb3_vec_env,
    testing,
)

HARVEST = "commons_harvest__open"
KITCHEN = "collaborative_cooking__cramped"
FACTORIES = [pettingzoo_env, gymnasium_env, gymnasium_vector_env, sb3_vec_env]


def cases():
    """No interface has a "_step" mask, and only Gymnasium's vector envs have one for resets."""
    for driver in (PettingZoo, Gymnasium, Vector, SB3):
        for check in ALL_CHECKS:
            masked = check in (testing.check_partial_steps, testing.check_partial_resets)
            if not masked or (driver, check) == (Vector, testing.check_partial_resets):
                slow = check not in QUICK_CHECKS
                yield pytest.param(driver, check, marks=[pytest.mark.sweep] * slow)


@pytest.mark.parametrize(("driver", "check"), list(cases()))
def test_conforms(driver, check):
    # An odd limit cuts a skip short; these pictures are large enough for their memory to be reused.
    name, options = (HARVEST, {"roles": ["default"] * 2, "max_steps": 5})
    if check is testing.check_closing and issubclass(driver, Vector):
        options["num_workers"] = 1
    check(functools.partial(AdapterEnv.make, driver, name, **options), 8)


def test_a_copy_has_no_episode_under_way(shut):
    zoo, single, vector, sb3 = (shut(factory(KITCHEN, seed=0)) for factory in FACTORIES)
    for env, actions in (
        (zoo, {"player_0": 0, "player_1": 0}),
        (single, 0),
        (vector, [0, 0]),
        (sb3, [0, 0]),
    ):
        first = env.reset()
        twin = shut(copy.deepcopy(env))
        assert not getattr(twin, "agents", [])
        with pytest.raises(RuntimeError, match=r"Call reset\(\)"):
            twin.step(actions)
        assert data_equivalence(twin.reset(), first, exact=True)
        env.step(actions)


def test_world_rgb_puts_the_world_in_the_infos(shut):
    zoo, single, vector, sb3 = (shut(f(KITCHEN, seed=0, world_rgb=True)) for f in FACTORIES)
    sb3.reset()
    worlds = [
        zoo.reset()[1]["player_1"]["world"]["RGB"],
        single.reset()[1]["world"]["RGB"],
        vector.reset()[1]["world"]["RGB"][1],
        sb3.reset_infos[1]["world"]["RGB"],
    ]
    assert np.array_equal(worlds, [zoo.state()] * 4)


@pytest.mark.parametrize("factory", FACTORIES)
def test_what_would_have_no_effect_is_refused(factory):
    refused = {"device": "cpu", "categorical_actions": False, "batch_size": ()}
    refused["allow_done_after_reset"] = True
    if factory in FACTORIES[:2]:
        refused |= {"num_envs": 2, "num_threads": 1, "num_workers": 1, "worker_timeout": 9}
    else:
        refused["group_map"] = "roles"
    for name, value in refused.items():
        with pytest.raises(ValueError, match=f"Leave out {name}"):
            factory(KITCHEN, **{name: value})
    with pytest.raises(TypeError, match="max_step"):
        factory(KITCHEN, max_step=3)
    with pytest.raises(ValueError, match="no bfloat16"):
        factory(KITCHEN, float_dtype=torch.bfloat16)
    with pytest.raises(ValueError, match="rgb_array"):
        factory(KITCHEN, render_mode="pixels")


def test_others_warn_where_there_are_none(shut):
    with pytest.warns(UserWarning, match="`others` moves no one"):
        shut(gymnasium_env(f"{KITCHEN}_2", others=lambda observation: 0))


@pytest.mark.parametrize(
    ("factory", "module", "extra"),
    [
        (pettingzoo_env, "pettingzoo", "pettingzoo"),
        (gymnasium_env, "gymnasium", "gymnasium"),
        (gymnasium_vector_env, "gymnasium", "gymnasium"),
        (sb3_vec_env, "stable_baselines3", "sb3"),
    ],
)
def test_a_missing_library_names_its_extra(monkeypatch, factory, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"pip install .*\[{extra}\]"):
        factory(KITCHEN)


@pytest.mark.sweep
def test_rllibs_wrapper_plays_an_episode(shut, monkeypatch):
    # Importing RLlib would turn TensorFlow's eager mode off for all later tests.
    monkeypatch.setenv("RLLIB_TEST_NO_TF_IMPORT", "1")
    from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv  # Starts no Ray.

    env = shut(
        ParallelPettingZooEnv(pettingzoo_env(KITCHEN, max_cycles=2, render_mode="rgb_array"))
    )
    observations, _ = env.reset(seed=4, options={})
    assert observations in env.observation_space
    assert data_equivalence(observations, shut(pettingzoo_env(KITCHEN)).reset(4)[0], exact=True)
    assert [env.step(env.action_space.sample())[3]["__all__"] for _ in range(2)] == [False, True]
    assert np.array_equal(env.render(), env.par_env.state())
