"""Shaped rewards, snapshots and extra observations, through the adapters."""

import pickle

import numpy as np
import pytest
import torch

import torchrl_envs_ext as ext
from torchrl_envs_ext.meltingpot.observing import extras

HARVEST = "commons_harvest__open"
GAME = {
    "ascii_map": "WWWWW\nWAAAW\nWQAQW\nWPAPW\nWWWWW",
    "num_players": 2,
    "max_steps": 8,
    "seed": 0,
    "downsample": 8,
    "extra_observations": extras.NAMES,
}
ACTIONS = np.random.default_rng(0).integers(1, 5, (16, 2))


def step_pettingzoo(env, actions):
    rewards = env.step(dict(zip(env.agents, actions, strict=True)))[1]
    if not env.agents:
        env.reset()
    return list(rewards.values())


def step_gymnasium(env, actions):
    env.unwrapped._policy = lambda seen: actions[1]
    _, reward, *ended, _ = env.step(actions[0])
    if any(ended):
        env.reset()
    return [reward]


def step_dm_env(env, actions):
    timestep = env.step(actions)
    if timestep.last():
        env.reset()
    return timestep.reward


def step_vector(env, actions):
    _, rewards, terminated, truncated, _ = env.step(actions)
    if (terminated | truncated).any():
        assert not env.step(actions)[1].any()
    return rewards


ADAPTERS = {
    "pettingzoo_env": step_pettingzoo,
    "gymnasium_env": step_gymnasium,
    "dm_env_substrate": step_dm_env,
    "gymnasium_vector_env": step_vector,
    "sb3_vec_env": lambda env, actions: env.step(actions)[1],
}


def transformed_rewards(shaping):
    env, script = ext.MeltingpotEnv(HARVEST, **GAME).append_transform(shaping), iter(ACTIONS)

    def policy(td):
        return td.set(("agents", "action"), torch.tensor(next(script)))

    paid = env.rollout(len(ACTIONS), policy, break_when_any_done=False)["next", "agents"]
    assert not torch.equal(paid["reward"], paid["raw_reward"])
    return paid["reward"][..., 0].numpy()


@pytest.mark.parametrize("shaping", [ext.InequityAversion, ext.SocialValueOrientation])
@pytest.mark.parametrize("adapter", ADAPTERS)
def test_shaping_pays_what_the_transform_does_also_after_a_restore(adapter, shaping):
    env, step = getattr(ext, adapter)(HARVEST, shaping=shaping(), **GAME), ADAPTERS[adapter]
    env = pickle.loads(pickle.dumps(env))
    env.reset()
    paid = [step(env, actions) for actions in ACTIONS[:4]]
    snapshot = env.snapshot()
    for _ in range(2):
        found = np.array(paid + [step(env, actions) for actions in ACTIONS[4:]])
        np.testing.assert_allclose(found, transformed_rewards(shaping())[:, : found.shape[1]], 1e-6)
        env.restore(snapshot)


def test_infos_keep_the_games_own_reward():
    shaped = ext.pettingzoo_env(HARVEST, shaping=ext.SharedReward(), **GAME)
    vector = ext.gymnasium_vector_env(HARVEST, shaping=ext.SharedReward(), **GAME)
    plain = ext.pettingzoo_env(HARVEST, **GAME)
    for env in (shaped, vector, plain):
        env.reset()
    for row in ACTIONS[:8]:
        actions = dict(zip(plain.agents, row, strict=True))
        seen, rewards, *_ = plain.step(actions)
        assert plain.observation_space("player_0").contains(seen["player_0"])
        assert {k: v["raw_reward"] for k, v in shaped.step(actions)[4].items()} == rewards
        assert vector.step(row)[4]["raw_reward"].tolist() == list(rewards.values())


def test_a_policy_of_the_others_draws_again_what_it_drew():
    policy = ext.PlayerPolicy(ext.MeltingpotEnv(HARVEST, **GAME))
    env = ext.gymnasium_env(HARVEST, others=policy, **GAME)
    env.reset()
    snapshot, worlds = env.snapshot(), []
    for _ in range(2):
        worlds.append([env.step(0) and env.torchrl_env.render().tolist() for _ in range(6)])
        env.restore(snapshot)
    assert worlds[0] == worlds[1] and worlds[0][0] != worlds[0][-1]


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_what_is_no_shaping_is_refused(adapter):
    with pytest.raises(TypeError, match="SharedReward"):
        getattr(ext, adapter)(HARVEST, shaping="shared", **GAME)
