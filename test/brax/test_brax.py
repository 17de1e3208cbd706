"""Brax. Compiling is the cost, so few tests use physics, and those share one program."""

import concurrent.futures
import gc
import io
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from cases import QUICK_CHECKS
from tensordict import TensorDict
from torchrl.collectors import Collector
from torchrl.envs import SerialEnv, StepCounter, TransformedEnv, check_env_specs

from torchrl_envs_ext import BraxEnv, BraxWrapper, testing
from torchrl_envs_ext.core.streams import seed_chain

envs = pytest.importorskip("brax.envs")
Fuse = pytest.importorskip("brax_envs").Fuse
jax = pytest.importorskip("jax")
jnp = jax.numpy

pytestmark = pytest.mark.filterwarnings("ignore:Brax System")
MODES = ["normal", "fast", "envpool", "disabled"]


def fuse(**kwargs):
    return BraxEnv("fuse", **{"num_envs": 2, "seed": 0, **kwargs})


def pendulum(**kwargs):
    return BraxEnv("inverted_pendulum", backend="spring", **{"episode_length": 8, **kwargs})


def act(env, *values, **entries):
    data = TensorDict({"action": torch.tensor(values).float()[:, None], **entries}, [len(values)])
    return env.step(data)["next"]


def play(env, steps, policy, **kwargs):
    return env.rollout(steps, policy, trust_policy=True, **kwargs)


def masked(*flags):
    return TensorDict({"_reset": torch.tensor(flags)[:, None]}, [len(flags)])


def column(data, key):
    return data[key].squeeze(-1).tolist()


def ages(data):
    return data["observation"][..., 1].tolist()


def labels(data):
    return data["observation"][..., 0].tolist()


def row_0_ends_at_age_2(data):
    ends = (data["observation"][:, 1:] == 1) & torch.tensor([[True], [False]])
    return data.set("action", ends.float())


@pytest.mark.sweep
def test_physics_conforms():
    def make(**kwargs):  # A second process cannot import this module.
        return BraxEnv("inverted_pendulum", backend="spring", episode_length=8, **kwargs)

    testing.check_env(
        make, 20, (*testing.CHECKS, testing.check_partial_steps, testing.check_copies)
    )


def test_physics_has_its_specs():
    check_env_specs(pendulum(num_envs=2), break_when_any_done=False)


@pytest.mark.parametrize(
    "mode", [pytest.param(m, marks=[pytest.mark.oldest] * (m == "envpool")) for m in MODES]
)
def test_every_mode_conforms(mode):
    def make(**kwargs):
        return BraxEnv("fuse", autoreset=mode, episode_length=4, action_bounds=(-1, 0), **kwargs)

    testing.check_env(make, 10, QUICK_CHECKS)


def test_matches_brax_frame_by_frame():
    env = pendulum(num_envs=2, seed=3, episode_length=1000)
    data = play(env, 40, lambda d: d.set("action", torch.tensor([[0.4], [-0.3]])))
    raw = envs.get_environment("inverted_pendulum", backend="spring")
    reset = jax.jit(raw.reset)
    step = jax.jit(raw.step)
    assert data["next", "terminated"].any() and not data["next", "truncated"].any()
    for row, seed in enumerate(env.episode_seed):
        state = reset(jax.random.PRNGKey(seed))
        np.testing.assert_allclose(data["observation"][row, 0], state.obs, atol=1e-6)
        for frame in data[row]:
            state = jax.tree.map(np.asarray, state)
            state = step(state, frame["action"].numpy())
            np.testing.assert_allclose(frame["next", "observation"], state.obs, atol=1e-3)
            assert frame["next", "reward"].item() == state.reward
            assert frame["next", "terminated"].item() == bool(state.done)
            assert frame["next", "info", "time_out"].item() == state.info["time_out"]


def test_action_bounds():
    def bounds(env):
        return env.action_spec.low.tolist(), env.action_spec.high.tolist()

    assert bounds(pendulum(num_envs=2)) == ([[-3], [-3]], [[3], [3]])
    assert bounds(pendulum(action_bounds=(-1, [2]))) == ([-1], [2])
    assert bounds(BraxEnv("fast", backend="spring")) == ([-1], [1])


@pytest.mark.parametrize("num_envs", [None, 1])
def test_nested_observations(num_envs):
    env = BraxEnv("fast", num_envs=num_envs, obs_mode="dict_pixels_state", asymmetric_obs=True)
    check_env_specs(env)
    data = play(env, 3, lambda d: d.set("action", torch.ones(*env.batch_size, 1)))["next"]
    assert data["observation", "pixels/view_0"].shape == (*env.batch_size, 3, 4, 4, 3)
    speeds = data["observation", "state"][..., 1].flatten()
    assert speeds.tolist() == pytest.approx([0.02, 0.04, 0.06])


def test_metrics_and_info():
    env = fuse()
    env.reset()
    assert column(act(env, -1, -1), ("info", "old")) == [False, False]
    after = act(env, -0.5, -0.25, _step=torch.tensor([True, False]))
    assert column(after, ("metrics", "push")) == [-0.5, -1]
    assert column(after, ("info", "old")) == [True, False]
    assert after["info", "rng"].tolist() == [[0, seed] for seed in env.episode_seed]
    assert "key" not in after["info"]
    assert env.brax_state.obs.tolist() == after["observation"].tolist()
    testing.assert_same(env.observe(), after.exclude("reward"))


@pytest.mark.parametrize("truncate", [True, False])
def test_time_limit_and_discounted_return(truncate):
    env = fuse(episode_length=3, discount=0.5, truncate=truncate)
    env.reset()
    act(env, 0, 0)
    assert not act(env, 0, 0)["done"].any()
    last = act(env, 1, 0)
    assert column(last, "episode_return") == [1 + 2 / 2 + 3 / 4] * 2
    assert column(last, "terminated") == [True, not truncate]
    assert column(last, "truncated") == [True, True] if truncate else "truncated" not in last
    assert column(env.reset(masked(True, False).update(last)), "episode_return") == [0, 2.75]
    assert column(act(env, 0, 0), "episode_return") == [1, 1]


def test_frame_skip_sums_rewards_and_stops_at_the_end():
    env = fuse(frame_skip=3, max_steps=5, float_dtype=torch.float64)
    assert type(env) is BraxEnv and env.episode_length == env.max_steps == 5
    env.reset()
    assert column(act(env, 0, 1), "reward") == [6, 1]
    last = act(env, 0, 0)
    assert column(last, "reward") == [9, 6] and column(last, "truncated") == [True, False]
    assert last["reward"].dtype == last["observation"].dtype == torch.float64


@pytest.mark.oldest
@pytest.mark.parametrize("transformed", [False, True])
@pytest.mark.parametrize(
    ("mode", "before", "after", "episodes"),
    [
        ("normal", [0, 1, 0, 1, 0, 1], [1, 2, 1, 2, 1, 2], 3),
        ("fast", [0, 1, 0, 1, 0, 1], [1, 2, 1, 2, 1, 2], 1),
        ("envpool", [0, 1, 2, 0, 1, 2], [1, 2, 0, 1, 2, 0], 3),
        ("disabled", [0, 1, 2, 2, 2, 2], [1, 2, 2, 2, 2, 2], 1),
    ],
)
def test_modes_in_a_collector(mode, before, after, episodes, transformed):
    env = fuse(autoreset=mode)
    env = TransformedEnv(env, StepCounter()) if transformed else env
    collector = Collector(
        env, row_0_ends_at_age_2, frames_per_batch=6, total_frames=12, trust_policy=True
    )
    data = torch.cat([batch.clone() for batch in collector], dim=1)
    collector.shutdown()
    ending, other = data[0], data[1]["next"]
    assert ages(ending) == before and ages(ending["next"]) == after
    assert column(ending, ("next", "done")) == [age == 2 for age in after]
    assert len(set(labels(ending["next"]))) == episodes
    real = [b + 1 == a for b, a in zip(before, after, strict=True)]
    assert column(ending, ("next", "reward")) == [a * r for a, r in zip(after, real, strict=True)]
    assert ending["next", "episode_return"][ending["next", "done"]].unique().tolist() == [3]
    if mode in ("envpool", "disabled"):
        assert column(ending, ("next", "stepped")) == real
    assert ages(other) == [1, 2, 3, 4, 5, 6] and len(set(labels(other))) == 1


@pytest.mark.parametrize(
    ("mode", "age", "fresh"),
    [("normal", 1, True), ("fast", 1, False), ("envpool", 0, True), ("disabled", 2, False)],
)
def test_modes_with_plain_steps(mode, age, fresh):
    env = fuse(autoreset=mode)
    first = labels(env.reset())
    act(env, 0, 0)
    assert ages(act(env, 1, 0)) == [2, 2]
    after = act(env, 0, 0)
    assert ages(after) == [age, 3]
    assert (labels(after)[0] != first[0]) == fresh and labels(after)[1] == first[1]
    assert not set(labels(env.reset())) & set(first)


@pytest.mark.parametrize("mode", MODES)
def test_a_seed_restarts_an_ended_row_in_every_mode(mode):
    env = fuse(autoreset=mode)
    env.reset()
    last = act(env, 1, 0)
    data = env.reset(masked(True, False).update(last), seed=5)
    assert ages(data) == [0, 1] and labels(data)[0] == labels(fuse(seed=5).reset())[0]
    assert env.seeds == [5, seed_chain(0, 2)[1]]


def test_fast_rows_keep_their_start_when_another_row_is_reseeded():
    env = fuse(autoreset="fast")
    first = labels(env.reset())
    env.reset(masked(True, False), seed=5)
    assert labels(env.reset(masked(True, True))) == [labels(fuse(seed=5).reset())[0], first[1]]


def test_a_row_plays_the_episodes_of_a_single_env_with_its_seed():
    env = fuse()
    data = play(env, 8, row_0_ends_at_age_2, break_when_any_done=False)
    starts = [labels(data[0])[::2], [labels(data[1])[0], labels(env.reset())[1]]]
    for seed, expected in zip(env.seeds, starts, strict=True):
        single = fuse(num_envs=None, seed=seed)
        assert [labels(single.reset()) for _ in expected] == expected
    assert env.set_seed(4) == seed_chain(4, 3)[2]
    env.set_seed(4, static_seed=True)
    assert len(set(labels(env.reset()))) == 1


def test_one_episode_a_row_for_evaluation():
    env = fuse(autoreset="disabled", episode_length=4)
    data = play(env, 9, row_0_ends_at_age_2, break_when_any_done=False, break_when_all_done=True)
    assert column(data[:, -1], ("next", "episode_return")) == [3, 10]
    data = play(env, 9, row_0_ends_at_age_2, break_when_any_done=False)
    assert data["next", "reward"].sum((1, 2)).tolist() == [3, 10]


@pytest.mark.parametrize("mode", MODES)
def test_nothing_retraces_and_memory_stays_flat(mode, caplog):
    def live_bytes():
        gc.collect()
        return sum(array.nbytes for array in jax.live_arrays())

    def exercise():
        env = pendulum(num_envs=2, autoreset=mode, discount=0.9, episode_length=3)
        env.rollout(30, break_when_any_done=False)
        env.set_seed(1)
        env.reset(masked(False, True))
        env.step(env.rand_action().apply(torch.Tensor.double))
        act(env, 0, 0, _step=torch.tensor([True, False]))
        return env

    pendulum(num_envs=2).rollout(1)
    with jax.log_compiles():
        env = exercise()
        assert not caplog.records
        jax.jit(lambda x: x + 1)(0)
        assert caplog.records  # The log does show a trace.
    before = live_bytes()
    env.rollout(100, break_when_any_done=False)
    assert live_bytes() == before
    env.close()
    assert live_bytes() < before


def test_writing_to_outputs_and_actions_leaves_the_state_alone():
    env = fuse()
    first = labels(env.reset())
    env.observe().zero_()
    data = env.step(env.rand_action().zero_())
    data["action"].fill_(1)
    data["next"].zero_()
    after = act(env, 0, 0)
    assert ages(after) == [2, 2] and labels(after) == first
    assert column(after, "episode_return") == [3, 3]
    torch.save(after.to_dict(), io.BytesIO())


def test_actions_of_any_layout():
    env = fuse()
    env.reset()
    for action in (
        torch.tensor(-0.5).expand(2, 1),
        torch.full((2, 3), -0.5, dtype=torch.float64)[:, 1:2],
        torch.full((2, 1), -0.5, dtype=torch.bfloat16, requires_grad=True),
    ):
        after = env.step(TensorDict({"action": action}, [2]))["next"]
        assert column(after, ("metrics", "push")) == [-0.5, -0.5]


def test_bad_calls_leave_the_env_usable():
    env = fuse()
    with pytest.raises(RuntimeError, match=r"Row 0 .* not been reset"):
        act(env, 0, 0)
    with pytest.raises(RuntimeError, match="Call reset"):
        env.observe()
    env.reset()
    with pytest.raises(ValueError, match="row 1 is nan"):
        act(env, 0, float("nan"))
    with pytest.raises(ValueError, match=r"expected shape \(2, 1\)"):
        env.step(TensorDict({"action": torch.zeros(2, 3)}, [2]))
    with pytest.raises(KeyError, match="No action"):
        env.step(TensorDict({}, [2]))
    with pytest.raises(TypeError, match="only seed, got level"):
        env.reset(level=1)
    with pytest.raises(RuntimeError, match="no MuJoCo model"):
        env.render()
    after = act(env, 0, float("nan"), _step=torch.tensor([True, False]))
    assert ages(after) == [1, 0] and column(after, "reward") == [1, 0]


def test_a_forked_copy_is_refused(monkeypatch):
    env = fuse()
    monkeypatch.setattr(env._rows, "pid", -1)
    with pytest.raises(RuntimeError, match="spawn"):
        env.reset()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "half_cheetah"}, "Did you mean 'halfcheetah'"),
        ({"backend": "sprung"}, "Did you mean 'spring'"),
        ({"autoreset": True}, "Valid: disabled, envpool, fast, normal"),
        ({"discount": 1.5}, "from 0 to 1"),
        ({"episode_length": 0}, "episode_length must be at least 1"),
        ({"num_envs": 0}, "num_envs must be at least 1"),
        ({"num_workers": 2, "num_envs": 4}, "no workers"),
        ({"num_envs": 10**7}, "at most 1,048,576"),
        ({"batch_size": [4], "num_envs": 2}, "Pass only one"),
        ({"batch_size": [2048, 2048]}, "at most 1,048,576"),
        ({"batch_size": [2, 0]}, "at least 1"),
        ({"batch_size": 4}, "must be a shape"),
        ({"frame_skip": 10**9}, "at most 10,000"),
        ({"episode_length": 0, "max_steps": 5}, "episode_length must be at least 1"),
        ({"truncate": "no"}, "truncate must be True or False"),
        ({"requires_grad": "no"}, "requires_grad must be True or False"),
        ({"from_pixels": True}, r"env\.render"),
        ({"cache_clear_frequency": -1}, "at least 0"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"action_bounds": (1, -1)}, "low < high"),
        ({"action_bounds": 1}, "low < high"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        BraxEnv(**{"name": "fuse", **arguments})


@pytest.mark.parametrize("unused", [{"worker_timeout": 3}, {"sed": 0}])
def test_arguments_that_brax_would_drop_are_refused(unused):
    with pytest.raises(TypeError, match=f"no use for {next(iter(unused))!r}"):
        BraxEnv("fast", **unused)


def test_takes_the_arguments_of_torchrls_wrapper():
    env = BraxEnv(
        env_name="fuse",
        batch_size=torch.Size([2]),
        seed=0,
        requires_grad=False,
        categorical_action_encoding=False,
        cache_clear_frequency=False,
        from_pixels=False,
        pixels_only=False,
        allow_done_after_reset=False,
        num_workers=1,
    )
    assert env.env_name == "fuse"
    testing.assert_same(env.reset(), fuse().reset())
    assert BraxWrapper(envs.create("fuse", batch_size=2), batch_size=[]).batch_size == ()
    with pytest.raises(TypeError, match="one name"):
        BraxEnv("fuse", env_name="fast")


def test_workers_are_a_first_side_of_the_batch():
    testing.assert_same(fuse(num_envs=None, num_workers=2).reset(), fuse().reset())
    assert fuse(num_envs=None, num_workers=2, batch_size=[3]).batch_size == (2, 3)


def test_steps_from_two_threads_take_turns():
    env = fuse()
    env.reset()
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        seen = sorted(threads.map(lambda _: ages(act(env, 0, 0))[0], range(100)))
    assert seen == list(range(1, 101))


def test_caches_are_cleared_only_if_asked(monkeypatch):
    cleared = []
    monkeypatch.setattr(jax, "clear_caches", lambda: cleared.append(True))
    for frequency, total in [(None, 0), (3, 2)]:
        fuse(cache_clear_frequency=frequency).rollout(7, break_when_any_done=False)
        assert len(cleared) == total


def test_a_batch_of_two_dimensions_plays_as_a_flat_one():
    def policy(data):
        return data.set("action", data["observation"][..., :1] - 0.5)

    square, flat = fuse(num_envs=None, batch_size=(2, 3)), fuse(num_envs=6)
    first, second = (play(env, 5, policy, break_when_any_done=False) for env in (square, flat))
    assert first.shape == (2, 3, 5) and 0 < first["next", "done"].float().mean() < 1
    testing.assert_same(first.reshape(6, 5), second)
    assert square.brax_state.obs.shape == (2, 3, 2)
    check_env_specs(square, break_when_any_done=False)
    serial = SerialEnv(2, lambda: fuse(num_envs=None, batch_size=(2, 3)))
    assert serial.rollout(3, break_when_any_done=False).shape == (2, 2, 3, 3)


@pytest.mark.parametrize(
    ("metrics", "message"),
    [({}, r"only one has .metrics\['push'\]"), ({"push": 0}, "goes from int32 .* to float32")],
)
def test_a_state_that_changes_form_is_refused(metrics, message):
    class Changing(Fuse):
        def reset(self, rng):
            return super().reset(rng).replace(metrics=dict(metrics))

    with pytest.raises(TypeError, match=message):
        BraxWrapper(Changing()).rollout(1)


def test_wrapper_takes_over_from_the_training_wrappers():
    env = BraxWrapper(envs.create("fuse", episode_length=4, action_repeat=2, batch_size=2), seed=0)
    last = play(env, 9, lambda data: data.set("action", torch.zeros(2, 1)))[:, -1]["next"]
    assert ages(last) == [4, 4] and last["truncated"].all() and not last["terminated"].any()
    assert env.backend == "none"
    assert BraxWrapper(envs.create("fuse", batch_size=2), num_envs=3).batch_size == (3,)
    with pytest.raises(ValueError, match="AutoResetWrapper that cannot be taken off"):
        BraxWrapper(envs.Wrapper(envs.create("fuse")))
    with pytest.raises(TypeError, match="use BraxEnv"):
        BraxWrapper("ant")


def test_a_pickled_copy_starts_the_same_streams():
    env = fuse(discount=0.5)
    env.set_seed(9)
    copy = pickle.loads(pickle.dumps(env))
    assert copy.discount == 0.5
    testing.assert_same(env.reset(), copy.reset())


def test_outputs_and_specs_share_a_device():
    env = fuse()
    assert env.reset()["observation"].device == env.device == env.action_spec.device


@pytest.mark.cuda
def test_on_cuda():
    env = pendulum(num_envs=2, device="cuda")
    check_env_specs(env, break_when_any_done=False)
    assert all(leaf.is_cuda for leaf in env.rollout(3).values(True, True))


def test_without_the_extra(monkeypatch):
    assert "ant" in BraxEnv.available_envs
    monkeypatch.setitem(sys.modules, "brax.envs", None)
    assert BraxEnv.available_envs == []
    with pytest.raises(ImportError, match=r"pip install .*\[brax\]"):
        BraxEnv("ant")


def test_render_without_opengl(monkeypatch):
    monkeypatch.delattr("mujoco.GLContext", raising=False)
    env = pendulum(num_envs=2)
    env.reset()
    with pytest.raises(RuntimeError, match="MUJOCO_GL=egl"):
        env.render()


_RENDER = """
import sys
from torchrl_envs_ext import BraxEnv
assert "jax" not in sys.modules
env = BraxEnv("reacher", backend="spring", num_envs=2, seed=0)
env.reset()
pictures = env.render(48, 64)
assert pictures.shape == (2, 48, 64, 3) and (pictures[0] != pictures[1]).any()
"""


@pytest.mark.sweep
def test_render():
    def run(code):
        return subprocess.run(
            [sys.executable, "-c", code],
            env={**os.environ, "MUJOCO_GL": "egl"},
            capture_output=True,
            text=True,
        )

    if run("import mujoco; mujoco.GLContext(8, 8).make_current()").returncode:
        pytest.skip("needs EGL")
    child = run(_RENDER)
    assert child.returncode == 0, child.stderr


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "backend"),
    [("reacher", "positional"), ("inverted_pendulum", "generalized"), ("inverted_pendulum", "mjx")],
)
def test_other_backends(name, backend):
    env = BraxEnv(name, backend=backend, num_envs=2, episode_length=2, seed=0)
    check_env_specs(env, break_when_any_done=False)
    data = env.rollout(4, break_when_any_done=False)
    assert data["next", "observation"].isfinite().all() and data["next", "done"].any()


@pytest.mark.sweep
def test_humanoid_warns_of_its_narrow_bounds():
    with pytest.warns(UserWarning, match=r"action_bounds=\(-1, 1\)"):
        env = BraxEnv("humanoid", backend="spring")
    assert env.action_spec.high.tolist() == pytest.approx([0.4] * 17)
