"""Stock bots whose models the kernel does not know, and so run in TensorFlow."""

import dataclasses
import importlib.util
import random

import generated_bots
import numpy as np
import pytest
import reference
import torch
from scenario_policies import ACTION, CRAMPED, SCENARIO, constant, play, same_worlds, some_actions

from torchrl_envs_ext import MeltingpotScenarioEnv, MeltingpotWrapper
from torchrl_envs_ext.meltingpot.bots import base, models
from torchrl_envs_ext.meltingpot.bots.observations import Viewers
from torchrl_envs_ext.meltingpot.bots.saved_models.bot import StockBot
from torchrl_envs_ext.meltingpot.scenarios import catalogue

CHEF = f"{CRAMPED}__chef_0"
OTHER = f"{CRAMPED}__chef_1"


def save_model(path, side, goals=0, noisy=False):
    """Its action depends on all that it is given, now and earlier."""
    import tensorflow as tf

    seen = {"RGB": tf.TensorSpec([side, side, 3], tf.uint8)}
    if goals:
        seen["GOAL"] = tf.TensorSpec([goals], tf.int32)

    def step(key, timestep, prev_state):
        total = prev_state * 3 + tf.reduce_sum(tf.cast(timestep.observation["RGB"], tf.int32))
        total += timestep.step_type + tf.cast(timestep.reward * 5 + timestep.discount * 2, tf.int32)
        if goals:
            total += 1 + tf.argmax(timestep.observation["GOAL"], output_type=tf.int32)
        if noisy:
            total += tf.cast(key[1], tf.int32) % 1009
        return key, ((total % 1009 % 7, ()), total % 1009)

    state, scalars = tf.TensorSpec([], tf.int32), [tf.TensorSpec([], tf.float64)] * 2
    generated_bots.save(path, lambda key: (key, tf.constant(0)), step, seen, state, scalars)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    root = tmp_path_factory.mktemp("saved_models")
    save_model(root / models.model_of(CHEF), 40)
    save_model(root / models.model_of(OTHER), 40, noisy=True)
    save_model(root / models.model_of(catalogue.describe("coins_2")["bots"][0]), 88, goals=3)
    return root


def stock_scenario(name, bot_names, saved, episode_seed):
    import meltingpot
    from meltingpot.utils.scenarios import scenario

    config = meltingpot.scenario.get_config(name)
    (bot,) = bot_names
    path = str(saved / models.model_of(bot))
    policy = meltingpot.bot.build_from_config(
        dataclasses.replace(meltingpot.bot.get_config(bot), model_path=path)
    )
    return scenario.build_scenario(
        substrate=reference.build(
            config.substrate, seed=1, episode_seed=episode_seed, roles=config.roles
        ),
        bots={bot: policy},
        bots_by_role={"default": [bot]},
        roles=config.roles,
        is_focal=config.is_focal,
        permitted_observations=meltingpot.scenario.PERMITTED_OBSERVATIONS,
    )


def exactly(timestep):
    def described(value):
        return type(value), np.asarray(value).dtype, np.shape(value), np.asarray(value).tobytes()

    seen = {name: described(value) for name, value in timestep.observation.items()}
    return timestep.step_type, described(timestep.reward), described(timestep.discount), seen


@pytest.mark.parametrize(
    ("name", "background", "steps"), [(f"{CRAMPED}_0", CHEF, 25), ("coins_2", None, 60)]
)
def test_plays_as_stock_does(cache, saved, closing, name, background, steps):
    models.fetch(saved)
    env = closing(MeltingpotScenarioEnv(name, seed=1, background=background, prefetch=False))
    data, sent, total = env.reset(), [], 0.0
    seen = env._rows.pool.simulator.observations
    with stock_scenario(name, env.background_names(), saved, env.episode_seed) as stock:
        stock.observables().background.timestep.subscribe(sent.append)
        timestep = stock.reset()
        for action in some_actions(steps, 1):
            (theirs,) = timestep.observation
            assert set(data["agents", "observation"].keys()) == set(theirs)
            for key, value in theirs.items():
                assert data["agents", "observation", key].numpy().tobytes() == value.tobytes()
            (ours,) = base.stock_timesteps(seen, Viewers(0, (1,)))
            bot = sent[-1]._replace(reward=sent[-1].reward[0], observation=sent[-1].observation[0])
            assert exactly(ours) == exactly(bot)
            data = env.step(data.set(ACTION, action))["next"]
            timestep = stock.step(action.tolist())
            assert data["agents", "reward"].item() == timestep.reward[0]
            total += sent[-1].reward[0]
    assert env.background_returns() == [total]


def test_a_sampling_model_follows_the_envs_seed(cache, saved, closing):
    models.fetch(saved)
    first, second, other = (
        closing(MeltingpotScenarioEnv(SCENARIO, seed=seed, background=OTHER)) for seed in (1, 1, 2)
    )
    idle, before = torch.zeros(10, 1, dtype=torch.long), random.getstate()
    frames = play(first, idle)  # This one loads the model, too.
    assert random.getstate() == before
    random.random()
    assert same_worlds(frames, play(second, idle))
    assert not same_worlds(frames, play(other, idle))
    other.load_state_dict(first.state_dict())
    for env in (first, other):
        env.rollout(10, constant(0), auto_reset=False, tensordict=env.observe(), trust_policy=True)
    assert torch.equal(other.render(), first.render())


@pytest.mark.sweep
def test_models_play_alike_in_a_worker(cache, saved, closing):
    models.fetch(saved)
    single = closing(MeltingpotScenarioEnv(f"{CRAMPED}_0", seed=1))
    batch = closing(MeltingpotScenarioEnv(f"{CRAMPED}_0", seed=1, num_workers=1))
    for _ in range(4):
        rows = [(None, picture[0]) for _, picture in play(batch, some_actions(10, 1, 1))]
        assert same_worlds(rows, play(single, some_actions(10, 1)))


def test_it_says_how_it_runs_and_what_it_needs(cache, saved, monkeypatch):
    models.fetch(saved)
    assert (StockBot(CHEF).runs_on, StockBot(CHEF).needs_workers) == ("tensorflow", True)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"chef_0 needs TensorFlow.*pip install .*\[bots\]"):
        MeltingpotScenarioEnv(f"{CRAMPED}_0")


def test_wrapper_takes_a_stock_scenario(closing):
    import meltingpot

    env = closing(MeltingpotWrapper(meltingpot.scenario.build(SCENARIO), max_steps=4))
    data = env.rollout(9)
    assert data.shape == (4,) and "RGB" not in data
    ours = closing(MeltingpotScenarioEnv(SCENARIO, max_steps=4))
    assert env.specs == ours.specs
    ours.reset()
    assert env.render().shape == ours.render().shape
    assert torch.equal(env.render(0), data[-1]["next", "agents", "observation", "RGB"][0])
