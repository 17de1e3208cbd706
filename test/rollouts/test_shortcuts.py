"""`rollout` and `step_and_maybe_reset` give what TorchRL's own code does."""

import functools
import io

import pytest
import torch
from collecting import assert_identical, walk_policy
from tensordict.nn import TensorDictModule
from torchrl.envs import EnvBase
from toy_env import WalkEnv

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.core.env import SimulatorEnv

pytestmark = pytest.mark.oldest

walk = functools.partial(WalkEnv, seed=0, picture=600, num_envs=3, num_workers=0)
coins = functools.partial(MeltingpotEnv, "coins", seed=0, max_steps=5, num_envs=2)


@pytest.fixture
def alike(monkeypatch):
    def compare(make, play):
        results = []
        for _ in range(2):
            torch.manual_seed(0)
            with make() as env:
                results.append(play(env))
            monkeypatch.setattr(SimulatorEnv, "_has_shortcuts", lambda env: False)
        for ours, theirs in zip(*results, strict=True):
            assert_identical(ours, theirs)
        return results[0]

    return compare


@pytest.mark.parametrize("make", [walk, coins, functools.partial(coins, num_envs=None)])
@pytest.mark.parametrize(
    "options",
    [{}, {"break_when_any_done": False}, {"return_contiguous": True}, {"set_truncated": False}],
    ids=str,
)
def test_rollouts(alike, make, options):
    alike(make, lambda env: [env.rollout(steps, **options) for steps in (1, 12, 12, 3)])


def test_a_rollout_goes_on_from_given_data(alike):
    def play(env):
        first = env.rollout(3)
        data = env.step_mdp(first[..., -1])
        options = {"auto_reset": False, "break_when_any_done": False}
        return first, env.rollout(9, tensordict=data, **options), data

    alike(coins, play)


def test_a_rollout_keeps_the_policy_s_outputs_and_gradients(alike):
    weight = torch.ones(2, dtype=torch.float64, requires_grad=True)
    policy = walk_policy(lambda at: [at.sum(-1) * 9, at * weight], "position", out_keys=["value"])
    (data,) = alike(walk, lambda env: [env.rollout(12, policy(env), break_when_any_done=False)])
    assert torch.autograd.grad(data["value"].sum(), weight)[0].allclose(
        data["position"].sum((0, 1))
    )


def test_a_policy_that_edits_its_input(alike):
    def act(picture):
        return picture.add_(1).sum((-1, -2, -3))[:, None].expand(2, 2) % 7

    policy = TensorDictModule(act, ["RGB"], [("agents", "action")])
    alike(coins, lambda env: [env.rollout(8, policy, break_when_any_done=False)])


def test_a_policy_whose_keys_change(alike):
    def play(env):
        def act(data):
            data[f"step {next(steps)}"] = torch.zeros(2)
            return env.rand_action(data)

        steps = iter(range(9))
        return env.rollout(3, act, trust_policy=True).unbind(-1)

    alike(coins, play)


def test_a_bound_far_past_the_episode_costs_no_memory():
    for bound in 5000, 10**12:
        data, file = coins(num_envs=None).rollout(bound), io.BytesIO()
        torch.save(data["RGB"], file)
        assert len(data) == 5
        assert file.tell() < 2 * data["RGB"].nbytes


@pytest.mark.parametrize("make", [walk, coins, functools.partial(walk, num_envs=None)])
def test_step_and_maybe_reset(alike, make):
    def play(env):
        data, seen = env.reset(), []
        for step in range(12):
            data["extra", "count"] = torch.full((*env.batch_size, 2), step + 1)
            stepped, data = env.step_and_maybe_reset(env.rand_action(data))
            seen += [stepped.copy(), data.copy()]
        return seen

    alike(make, play)


def test_an_overridden_step_is_called():
    env, calls = coins(), []
    env.step = lambda data: calls.append(1) or EnvBase.step(env, data)
    env.rollout(4, break_when_any_done=False)
    assert len(calls) == 4
