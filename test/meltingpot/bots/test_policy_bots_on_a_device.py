"""Policies whose weights are on another device."""

import pytest
import torch
from scenario_policies import ACTION, CRAMPED

from torchrl_envs_ext import MeltingpotEnv, MeltingpotScenarioEnv, PlayerPolicy
from torchrl_envs_ext.meltingpot.scenarios.population import make_bots


def player_policy(device):
    torch.manual_seed(0)
    with MeltingpotEnv(CRAMPED) as env:
        return PlayerPolicy(env, hidden=8, memory=True).to(device)


def with_bot(policy, seed):
    return MeltingpotScenarioEnv(f"{CRAMPED}_0", background=policy, num_envs=2, seed=seed)


def bot_actions(env, steps=6):
    actions = []
    for _ in range(steps):
        env.step(env.observe().set(ACTION, torch.zeros(2, 1, dtype=torch.long)))
        actions += env._rows.pool.simulator._actions[:, 1].tolist()
    return actions


def played(policy, seed=0):
    with with_bot(policy, seed) as env:
        env.reset()
        return bot_actions(env)


def test_a_player_policy_plays_as_it_does_from_the_cpu(device):
    policy = player_policy(device)
    assert make_bots(policy)["policy_0"].runs_on == "kernel"
    assert played(policy) == played(player_policy("cpu"))


@pytest.mark.parametrize("batched", [False, True])
def test_its_own_code_runs_on_the_device_and_follows_the_seed(device, batched):
    policy, backend = player_policy(device), torch.get_device_module(device)
    policy.batched = batched
    policy.register_forward_pre_hook(lambda *_: None)  # So it is no plain policy.
    assert make_bots(policy)["policy_0"].runs_on == ("torch batch" if batched else "python")
    before, first = backend.get_rng_state(device), played(policy)
    assert torch.equal(backend.get_rng_state(device), before)
    torch.rand(1, device=device)
    assert first == played(policy) != played(policy, seed=1)


def test_a_batched_policys_memory_is_saved_from_the_device(closing, device):
    policy = player_policy(device)
    policy.batched = True
    env, other = closing(with_bot(policy, 0)), closing(with_bot(policy, 1))
    env.rollout(3)
    other.restore(env.snapshot())
    assert bot_actions(other) == bot_actions(env)
