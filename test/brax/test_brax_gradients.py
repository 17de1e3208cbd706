"""Gradients, against derivatives worked out by hand and against JAX's own."""

import functools
import gc

import numpy as np
import pytest
import torch
from cases import QUICK_CHECKS
from torchrl.envs import StepCounter, TransformedEnv

from torchrl_envs_ext import BraxEnv, BraxWrapper, testing

jax = pytest.importorskip("jax")
Tank = pytest.importorskip("brax_envs").Tank

pytestmark = pytest.mark.filterwarnings("ignore:Brax System")
tank = functools.partial(BraxEnv, "tank", num_envs=2, seed=0, requires_grad=True)


def play(env, actions):
    """Returns the rollout, and the actions as a leaf. They are given by row, then by step."""
    leaf = torch.tensor(actions, dtype=torch.float32, requires_grad=True)
    steps = iter(leaf.unbind(-1))

    def policy(data):
        return data.set("action", next(steps)[..., None])

    return env.rollout(leaf.shape[-1], policy, break_when_any_done=False, trust_policy=True), leaf


def gradient(result, leaf):
    return torch.autograd.grad(result.sum(), leaf, retain_graph=True)[0].tolist()


@pytest.mark.oldest
def test_gradients_reach_earlier_actions_through_the_hidden_state():
    data, actions = play(tank(discount=0.5), [[1, 1, 1], [0.5, -1, 2]])
    last = data[:, -1]["next"]
    assert gradient(last["reward"], actions) == [[0.5, 1, 2], [0.25, -1, 4]]
    assert gradient(last["observation"][0], actions) == [[1, 2, 4], [0, 0, 0]]
    assert gradient(last["episode_return"][0], actions)[0] == [2.625, 1.25, 0.5]
    plain, _ = play(tank(discount=0.5, requires_grad=False), [[1, 1, 1], [0.5, -1, 2]])
    testing.assert_same(data.exclude("state", ("next", "state")), plain)
    assert not plain["next", "reward"].requires_grad


@pytest.mark.oldest
@pytest.mark.parametrize("transformed", [False, True])
@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("normal", [0, 0, 3, 2]),
        ("fast", [0, 0, 3, 2]),
        ("envpool", [0, 0, 0, 2]),
        ("disabled", [3, 6, 0, 0]),
    ],
)
def test_a_return_depends_on_its_own_episode_alone(mode, expected, transformed):
    env = tank(autoreset=mode)
    env = TransformedEnv(env, StepCounter()) if transformed else env
    data, actions = play(env, [[1, 3, 1, 1], [1, 1, 1, 1]])
    returns = data["next", "episode_return"][:, -1]
    assert gradient(returns, actions) == [expected, [3.75, 3.5, 3, 2]]


def test_a_restart_within_a_step_cuts_the_gradient():
    env = tank()
    data, actions = env.reset(), torch.tensor([[3.0, 1], [1, 1]], requires_grad=True)
    for step in range(2):
        after = env.step(data.set("action", actions[:, step, None]))
        data = env.step_mdp(after)
    assert gradient(after["next", "reward"], actions) == [[0, 2], [1, 2]]


def test_an_idle_row_passes_its_gradient_on_and_ignores_a_nan():
    env = tank()
    data, actions = env.reset(), torch.tensor([[1, torch.nan], [1, 1]], requires_grad=True)
    for step, mask in enumerate(([True, True], [False, True])):
        data.update({"action": actions[:, step, None], "_step": torch.tensor(mask)})
        data = env.step_mdp(env.step(data))
    assert gradient(data["observation"], actions) == [[4, 0], [2, 4]]


def test_frame_skip_and_other_dtypes_without_a_batch():
    env = tank(num_envs=None, frame_skip=2, float_dtype=torch.float64)
    for value, expected in [(1, 2 + 3), (3, 6)]:  # The second ends in its first frame.
        action = torch.tensor([value], dtype=torch.float64, requires_grad=True)
        reward = env.step(env.reset().set("action", action))["next", "reward"]
        assert gradient(reward.mul_(2), action) == [2 * expected]


def test_detaching_the_data_cuts_the_graph_and_frees_it():
    env, weight = tank(), torch.ones((), requires_grad=True)
    data, live = env.reset(), []
    for _ in range(3):
        for _ in range(2):
            step, data = env.step_and_maybe_reset(data.set("action", weight.square().expand(2, 1)))
        assert torch.autograd.grad(step["next", "reward"].sum(), weight)[0] == 2 * (2 + 4)
        data = data.detach()
        gc.collect()
        live.append(len(jax.live_arrays()))
    assert live[1] == live[2]


def test_only_the_present_state_is_taken():
    env = tank()
    first = env.reset().set("action", torch.ones(2, 1))
    data = env.step_mdp(env.step(first.clone()))
    with pytest.raises(ValueError, match="not the env's present state"):
        env.step(first)
    with pytest.raises(KeyError, match="'state', which is missing"):
        env.step(data.exclude("state"))
    testing.assert_same(env.observe(), data.exclude("action"))


def test_conforms():
    make = functools.partial(BraxEnv, "tank", requires_grad=True, episode_length=4)
    testing.check_env(make, 10, QUICK_CHECKS)


def test_a_step_without_a_derivative_says_so():
    class Looping(Tank):
        def step(self, state, action):
            action = jax.lax.while_loop(lambda x: x[0] > 1, lambda x: x / 2, action)
            return super().step(state, action)

    data, _ = play(BraxWrapper(Looping(), requires_grad=True), [1])
    with pytest.raises(RuntimeError, match="no gradient for this env's step"):
        data["next", "reward"].sum().backward()


@pytest.mark.sweep
def test_physics_has_the_gradient_that_jax_gives():
    env = BraxEnv("inverted_pendulum", backend="spring", num_envs=2, seed=0, requires_grad=True)
    data, actions = play(env, [[0.1, -0.2, 0.1], [0.0, 0.1, -0.1]])
    ours = gradient(data["next", "observation"][1, -1], actions)

    def last_observation(pushes):
        start = env._env.reset(jax.random.PRNGKey(env.episode_seed[1]))
        start = env._env.step(start, pushes[:1])  # Brax's first step changes some dtypes.
        step = lambda state, push: (env._env.step(state, push[None]), None)  # noqa: E731
        return jax.lax.scan(step, start, pushes[1:])[0].obs.sum()

    theirs = jax.jit(jax.jacfwd(last_observation))(actions[1].detach().numpy())
    assert np.abs(theirs).min() > 0.01 and ours[0] == [0, 0, 0]
    np.testing.assert_allclose(ours[1], theirs, rtol=1e-2)
