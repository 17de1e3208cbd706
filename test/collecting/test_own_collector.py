"""Our Collector gives what TorchRL's does."""

import functools
import inspect

import pytest
import torch
import torchrl.collectors
from collecting import assert_collects_alike, assert_identical, walk_policy
from tensordict.nn import TensorDictModule, TensorDictSequential
from torchrl import envs
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.modules import LSTMModule
from toy_env import WalkEnv, reset_rows

from torchrl_envs_ext import (
    Collector,
    MeltingpotEnv,
    RenderTiles,
    collector_state_dict,
    load_collector_state_dict,
)

pytestmark = pytest.mark.oldest

# The toy's episodes end at different times. Melting Pot draws straight into the batch.
walk = functools.partial(WalkEnv, seed=0, picture=600, num_envs=3, num_workers=0)
coins = functools.partial(MeltingpotEnv, "coins", seed=0, max_steps=5, num_envs=2)
VIEW = "agents", "observation", "RGB"
ACTION = "agents", "action"


def looking(env):
    return TensorDictModule(lambda view: view.sum((-1, -2, -3)) % 7, [VIEW], [ACTION])


def scribbling(env):
    def act(data):
        data[VIEW][..., 0, 0, :] += 1
        data["RGB"] = data["RGB"] // 2
        return looking(env)(data)

    return act


def remembering(env):
    def act(view):
        seen.append(view)
        return seen[max(0, len(seen) - 9)].sum((-1, -2, -3)) % 7

    seen = []
    return TensorDictModule(act, [VIEW], [ACTION])


@pytest.mark.parametrize("make_policy", [lambda env: None, looking, scribbling, remembering])
@pytest.mark.parametrize("num_envs", [None, 2])
def test_melting_pot(make_policy, num_envs):
    assert_collects_alike(
        functools.partial(coins, num_envs=num_envs), make_policy, trust_policy=True
    )


@pytest.mark.parametrize(
    "options",
    [
        {"observations": "tiles", "events": True},
        {"group_map": {"a": ["player_1"], "b": ["player_0"]}, "truncate": True},
        {"categorical_actions": False, "float_dtype": torch.float32, "device": "cpu"},
        {"num_workers": 1, "frame_skip": 2},
        {"max_steps": 7},
        {"max_steps": 1},
    ],
    ids=str,
)
def test_melting_pot_options(options):
    assert_collects_alike(functools.partial(coins, **options))


def test_rows_of_melting_pot_that_end_apart():
    def staggered(collector):
        collector.next()
        reset_rows(collector.env, True, False)
        return [collector.next() for _ in range(2)]

    last = assert_collects_alike(coins, use=staggered)[-1]
    assert not last["next", "done"][0].equal(last["next", "done"][1])


@pytest.mark.parametrize("make", [walk, functools.partial(coins, truncate=True)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"split_trajs": True},
        {"set_truncated": True},
        {"reset_at_each_iter": True},
        {"max_frames_per_traj": 4},
        {"init_random_frames": 21},
        {"use_buffers": False},
        {"device": "cpu"},
        {"storing_device": "cpu"},
        {"env_device": "cpu"},
        {"policy_device": "cpu"},
        {"postproc": lambda batch: batch.set("more", batch["next", "done"].float())},
        {"postproc": lambda batch: batch.reshape(-1)},
    ],
    ids=lambda options: "-".join(options),
)
def test_collector_options(make, options):
    policy = walk_policy(lambda at: [at.sum(-1) * 9], "position") if make is walk else looking
    assert_collects_alike(make, policy, **options)


def test_the_same_tensordict_is_returned_on_request():
    def use(collector):
        first = collector.next()
        kept = first.clone()
        assert collector.next()["RGB"] is first["RGB"]
        return [kept, first]

    assert_collects_alike(coins, use=use, return_same_td=True)


def test_a_state_that_the_policy_carries_is_blanked_at_a_reset():
    def count(data):
        data["count"] = data.get("count", torch.zeros(3)) + 1
        return walk_policy(lambda n: [n], "count")(None)(data)

    *_, last = assert_collects_alike(walk, lambda env: count, trust_policy=True)
    assert last["count"].max() < 9


def test_a_recurrent_policy():
    def lstm():
        return LSTMModule(2, 4, in_key="position", out_key="features")

    def make():
        steps = envs.Compose(envs.InitTracker(), lstm().make_tensordict_primer())
        return envs.TransformedEnv(walk(float_dtype=torch.float32), steps)

    head = walk_policy(lambda features: [features.sum(-1) * 99], "features")
    assert_collects_alike(make, lambda env: TensorDictSequential(lstm(), head(env)))


class Smudge(envs.Transform):
    """Edits a picture in a way that torch does not notice."""

    def _call(self, data):
        data["RGB"].numpy()[..., 0] = 7
        return data


@pytest.mark.parametrize(
    ("observations", "transform"),
    [
        ("rgb", lambda: envs.Compose(envs.StepCounter(3), envs.RewardSum())),
        ("rgb", lambda: envs.ToTensorImage(in_keys=["RGB"])),
        ("rgb", lambda: envs.CatFrames(2, dim=-1, in_keys=["RGB"])),
        ("rgb", Smudge),
        ("tiles", RenderTiles),
    ],
)
def test_transforms(observations, transform):
    assert_collects_alike(
        lambda: envs.TransformedEnv(coins(observations=observations), transform())
    )


def test_a_subclass_that_steps_in_its_own_way():
    class Smudged(MeltingpotEnv):
        def _step(self, data):
            return Smudge()._call(super()._step(data))

    (batch,) = assert_collects_alike(lambda: Smudged("coins", seed=0), batches=1)
    assert (batch["next", "RGB"][..., 0] == 7).all()


def test_another_package_s_env():
    assert_collects_alike(lambda: envs.PendulumEnv(seed=0))


@pytest.mark.parametrize("extend", [True, False])
def test_a_replay_buffer(extend):
    results = []
    for kind in Collector, torchrl.collectors.Collector:
        torch.manual_seed(0)
        buffer = ReplayBuffer(storage=LazyTensorStorage(21))
        options = {"frames_per_batch": 7, "total_frames": 21, "extend_buffer": extend}
        collector = kind(coins(num_envs=None), replay_buffer=buffer, **options)
        assert list(collector) == [None] * 3
        collector.shutdown()
        results.append(buffer[:])
    assert_identical(*results)


def test_seeding_and_resetting():
    def use(collector):
        first = collector.next()
        collector.set_seed(4)
        collector.reset()
        return [first, collector.next(), collector.rollout().clone(), collector.next()]

    assert_collects_alike(coins, use=use)


@pytest.mark.parametrize(
    "kinds", [(Collector, Collector), (torchrl.collectors.Collector, Collector)]
)
@pytest.mark.parametrize("step", [1, -1])
def test_a_state_resumes_in_either_collector(kinds, step):
    first, second = (kind(coins(), frames_per_batch=14) for kind in kinds[::step])
    first.next()
    state = collector_state_dict(first)
    expected = [first.next() for _ in range(2)]
    load_collector_state_dict(second, state)
    for batch in expected:
        assert_identical(second.next(), batch)


def test_it_goes_on_after_the_policy_raised():
    def failing_once(env):
        def act(first_done):
            if next(calls) == 10:
                raise ZeroDivisionError
            return torch.ones(2, 2, dtype=torch.int64)

        calls = iter(range(99))
        return TensorDictModule(act, ["done"], [ACTION])

    def use(collector):
        first = next(collector.iterator())  # `iter` would shut it down at an error.
        with pytest.raises(ZeroDivisionError):
            next(collector.iterator())
        return [first, *collector]

    assert_collects_alike(coins, failing_once, use=use)


def address(batch):
    return batch["next", "RGB"].data_ptr()


def test_storage_is_used_again():
    collector = Collector(coins(), frames_per_batch=6, total_frames=60)
    held = []
    for batch in collector:
        held.append((address(batch), torch.empty_like(batch["next", "RGB"])))
    assert len({place for place, _ in held}) <= 3


@pytest.mark.parametrize(
    "hold",
    [
        lambda batch: batch[1, 2:]["next", "RGB"],
        lambda batch: batch["RGB"].detach().permute(4, 3, 2, 1, 0),
        lambda batch: batch[VIEW].numpy()[0, ::2],
        lambda batch: torch.from_dlpack(batch["RGB"]),
        lambda batch: torch.empty(0, dtype=torch.uint8).set_(batch["RGB"].untyped_storage()),
    ],
)
def test_storage_is_not_written_while_any_part_is_held(hold):
    collector = Collector(coins(max_steps=None), frames_per_batch=6)
    held = hold(collector.next())
    expected = torch.as_tensor(held).clone()
    for _ in range(6):
        collector.next()
    assert torch.as_tensor(held).equal(expected)


def test_a_batch_may_be_edited_or_shared():
    def use(collector):
        kept = []
        for index, batch in enumerate(collector):
            kept.append(batch.clone())
            (batch.share_memory_() if index % 2 else batch).zero_()
        return kept

    assert_collects_alike(coins, looking, use=use, batches=5)


def test_it_has_torchrl_s_signature():
    theirs = torchrl.collectors.Collector
    assert issubclass(Collector, theirs)
    assert inspect.signature(Collector.__init__) == inspect.signature(theirs.__init__)
