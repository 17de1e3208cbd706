import collections
import functools
import pickle

import dm_fakes
import numpy as np
import pytest
import torch
from dm_env import specs
from dm_fakes import Counter, Echo
from tensordict import TensorDict
from torchrl.collectors import Collector
from torchrl.envs import check_env_specs

from torchrl_envs_ext import DMEnv, DMEnvWrapper, testing
from torchrl_envs_ext.testing import assert_same

pytestmark = pytest.mark.oldest


def step(env, action):
    return env.step(TensorDict({"action": action}, env.batch_size))["next"]


@pytest.mark.parametrize(
    ("discount", "terminated"), [(0.0, True), (None, True), (0.5, False), ({"a": 1.0}, False)]
)
def test_the_last_discount_tells_how_an_episode_ended(closing, discount, terminated):
    after = closing(DMEnvWrapper(Counter(discount))).rollout(9)["next"]
    assert after["done"].flatten().tolist() == [False, False, True]
    assert after["terminated"].flatten().tolist() == [False, False, terminated]
    assert after["truncated"].flatten().tolist() == [False, False, not terminated]


def test_missing_rewards_reused_arrays_and_a_reset_with_info(closing):
    data = closing(DMEnvWrapper(Counter(reward=None, with_info=True))).rollout(9)
    assert data["next", "reward"].tolist() == [[0], [0], [0]]
    assert data["next", "observation"][:, 1].tolist() == [1, 2, 3]
    assert data["next", "observation"][:, 0].tolist() == data["action"].tolist()


def test_frame_skip_sums_rewards_and_stops_at_the_end(closing):
    after = closing(DMEnvWrapper(Counter(), frame_skip=2)).rollout(9)["next"]
    assert after["reward"].tolist() == [[2], [1]]


def test_one_hot_actions(closing):
    env = closing(DMEnvWrapper(Counter(), categorical_actions=False))
    check_env_specs(env)
    env.reset()
    with pytest.raises(ValueError, match="one-hot"):
        step(env, torch.zeros(3))
    assert step(env, torch.tensor([0, 0, 1]))["observation"].tolist() == [2, 1]


@pytest.mark.parametrize("shape", [(), (2,)])
@pytest.mark.parametrize("dtype", [*"?bhilqBHILQefdgFDG", ">i4", "M8[s]", "m8[s]"])
def test_every_dtype_goes_in_and_comes_out(closing, dtype, shape):
    spec = specs.Array(shape, dtype)
    first = np.ones(shape, int).astype(dtype)
    if spec.dtype.kind == "c":
        first *= 1 + 2j
    env = closing(DMEnvWrapper(Echo(spec, first)))
    check_env_specs(env)
    observation = env.reset()["observation"]
    assert torch.equal(step(env, observation)["observation"], observation)
    assert np.array_equal(env.received, first)
    assert np.shape(env.received) == shape
    assert env.received.dtype.newbyteorder("=") == spec.dtype.newbyteorder("=")


@pytest.mark.parametrize(
    ("dtype", "action"),
    [
        (np.int8, 200),
        (np.uint16, -1),
        (np.uint64, -1),
        (bool, 2),
        (np.float32, 1e300),
        (float, np.nan),
    ],
)
def test_an_action_that_does_not_fit_its_dtype_is_refused(closing, dtype, action):
    env = closing(DMEnvWrapper(Echo(specs.Array((1,), dtype), np.zeros(1, dtype))))
    env.reset()
    with pytest.raises(ValueError, match=r"Action 'action' is .*expected"):
        step(env, torch.from_numpy(np.array([action])))
    assert not hasattr(env, "received")


def test_nested_actions_arrive_in_their_own_structure(closing):
    pair = collections.namedtuple("Pair", ["push", "button"])
    push, button = specs.BoundedArray((2,), np.float32, -1, 1), specs.DiscreteArray(4)
    spec = {"arm": pair(push, button), "more": [button, (push,)]}
    zero = np.zeros(2, np.float32)
    env = closing(DMEnvWrapper(Echo(spec, {"arm": pair(zero, 0), "more": [0, (zero,)]})))
    check_env_specs(env)
    data = env.rollout(2)[-1]
    assert_same(data["action"], data["next"].select("arm", "more"))
    arm, more = env.received["arm"], env.received["more"]
    assert (type(arm), type(more), type(more[1])) == (pair, list, tuple)
    push.validate(arm.push)
    button.validate(arm.button)


@pytest.mark.parametrize("batch", [{}, {"num_envs": 2, "num_workers": 1}])
def test_text_goes_in_and_comes_out(closing, batch):
    spec = {"word": specs.StringArray(()), "size": specs.Array((), float)}
    env = closing(DMEnv(functools.partial(Echo, spec, {"word": "hello", "size": 0}), **batch))
    data = env.rand_action(env.reset())
    assert data["word"] == (["hello"] * 2 if batch else "hello")
    if batch:
        words = [TensorDict(word=word) for word in ("a", "bc")]
        data["action"].set("word", torch.stack(words).get("word"))
    else:
        data["action", "word"] = "a"
    assert env.step(data)["next", "word"] == (["a", "bc"] if batch else "a")
    assert env.rollout(3).batch_size[-1] == 3
    assert Collector(env, frames_per_batch=4).next().numel() == 4


def test_keys_that_torchrl_owns_move_under_observation(closing):
    number = specs.Array((), float)
    first = {"reward": 5, "observation": 6, "speed": 7}
    env = closing(DMEnvWrapper(Echo(dict.fromkeys(first, number), first)))
    check_env_specs(env)
    data = env.reset()
    assert data["observation", "reward"] == 5
    assert data["observation", "observation"] == 6
    assert data["speed"] == 7


@pytest.mark.parametrize("name", ["shape", "device", "dtype", "space", "_reset", "_step", ""])
def test_names_that_torchrl_cannot_hold_get_an_underscore(closing, name):
    number = specs.Array((), float)
    echo = Echo({name: number, "in": {name: number}}, {name: 1, "in": {name: 2}})
    env = closing(DMEnvWrapper(echo))
    check_env_specs(env)
    data = env.rollout(2)
    assert (data[f"{name}_"][0], data["in", f"{name}_"][0]) == (1, 2)
    assert env.received[name] == data["action", f"{name}_"][-1] == data["next", f"{name}_"][-1]


def test_names_of_tensordicts_and_specs_attributes_arrive(closing):
    names = ["batch_size", "names", "keys", "ndim", "data_cls", "step_mdp_static", "source"]
    first = {name: index for index, name in enumerate(names)}
    env = closing(DMEnvWrapper(Echo(dict.fromkeys(names, specs.Array((), float)), first)))
    data = Collector(env, frames_per_batch=2).next()[0]
    assert {name: data[name].item() for name in names} == first


def test_an_observation_that_breaks_its_spec_is_named(closing):
    env = closing(DMEnvWrapper(Echo({"x": specs.Array((2,), float)}, {"x": 1.0})))
    with pytest.raises(ValueError, match=r"'x'.*has shape \(\), but its spec says \(2,\)"):
        env.reset()


def test_wrong_kinds_of_argument_say_what_to_use():
    with pytest.raises(TypeError, match="use DMEnvWrapper"):
        DMEnv(Counter())
    with pytest.raises(TypeError, match=r"has no reset\(\)"):
        DMEnvWrapper(object())
    with pytest.raises(TypeError, match=r"DMEnv\(factory"):
        DMEnvWrapper(Counter)
    with pytest.raises(ValueError, match=r"DMEnv\(factory, num_envs=N\)"):
        DMEnvWrapper(Counter(), num_envs=2)


def test_attributes_and_close_reach_the_current_environment():
    env = DMEnv(dm_fakes.SeededWhenBuilt)
    assert env.reset()["observation"].tolist() == env.array[::-1].tolist()
    assert not env.closed
    inner = Counter()
    DMEnvWrapper(inner).close()
    assert inner.closed


@pytest.mark.parametrize(
    "kind", [dm_fakes.SeededByMethod, dm_fakes.SeededAtReset, dm_fakes.SeededWhenBuilt]
)
def test_each_way_of_seeding(kind):
    testing.check_seeds(functools.partial(DMEnv, kind), 8)


def test_an_environment_that_cannot_be_seeded_says_so(closing):
    with pytest.warns(UserWarning, match="no way to be seeded"):
        closing(DMEnv(dm_fakes.Noisy, seed=0))
    with pytest.warns(UserWarning, match="no way to be seeded"):
        closing(DMEnvWrapper(dm_fakes.Noisy())).set_seed(0)


def test_a_wrapper_pickles_with_its_seed(closing):
    env = closing(DMEnvWrapper(dm_fakes.SeededByMethod()))
    env.set_seed(4)
    assert_same(closing(pickle.loads(pickle.dumps(env))).reset(), env.reset())
