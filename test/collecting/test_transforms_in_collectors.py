"""Our transforms and TorchRL's common ones give the same batches in both collectors."""

import functools

import pytest
import torch
from collecting import assert_collects_alike
from tensordict.nn import TensorDictModule
from torchrl import envs
from torchrl.data.postprocs import MultiStep
from torchrl.modules import GRUModule
from toy_env import WalkEnv

import torchrl_envs_ext as ours
from torchrl_envs_ext.testing import assert_same

pytestmark = pytest.mark.oldest

VIEW, TILES = (("agents", "observation", name) for name in ("RGB", "TILES"))
REWARD, ACTION = ("agents", "reward"), ("agents", "action")
coins = functools.partial(ours.MeltingpotEnv, "coins", seed=0, max_steps=5, num_envs=2)
tiled = functools.partial(coins, observations="tiles")


def primer():
    memory = GRUModule(input_size=1, hidden_size=4, in_key="x", out_key="y")
    return envs.Compose(envs.InitTracker(), memory.make_tensordict_primer())


REMEMBERING = {
    "CatFrames": lambda: envs.CatFrames(2, -1, [VIEW]),
    "TimeMaxPool": lambda: envs.TimeMaxPool([VIEW], T=2),
    "primer": primer,
    "RewardSum": envs.RewardSum,
    "StepCounter": lambda: envs.StepCounter(3),
    "FrameSkip": lambda: envs.FrameSkipTransform(2),
    "VecNormV2": lambda: envs.VecNormV2([REWARD]),
    "InequityAversion": ours.InequityAversion,
    "SocialValueOrientation": ours.SocialValueOrientation,
    "SharedReward": ours.SharedReward,
}
STATELESS = {
    "ToTensorImage": lambda: envs.ToTensorImage(in_keys=[VIEW]),
    "Permute": lambda: envs.PermuteTransform([-1, -3, -2], [VIEW], ["picture"]),
    "Flatten": lambda: envs.FlattenObservation(-3, -1, [VIEW], ["flat"]),
    "Rename": lambda: envs.RenameTransform(["RGB"], ["world"], create_copy=True),
    "Exclude": lambda: envs.ExcludeTransform("RGB"),
    "DoubleToFloat": envs.DoubleToFloat,
    "RewardScaling": lambda: envs.RewardScaling(1, 2, [("agents", "reward")]),
    "ToImage": ours.ToImage,
}


def staggered(collector):
    """The rows' episodes end at different steps."""
    env = collector.env.base_env
    env.step(env.full_action_spec.zero().set("_step", torch.tensor([True, False])))
    return [collector.next() for _ in range(2)]


@pytest.mark.parametrize("name", REMEMBERING | STATELESS)
def test_as_a_transform(name):
    make = (REMEMBERING | STATELESS)[name]
    assert_collects_alike(lambda: coins().append_transform(make()), use=staggered)


def test_render_tiles_as_a_transform():
    assert_collects_alike(lambda: tiled().append_transform(ours.RenderTiles()), batches=2)


@pytest.mark.parametrize("name", REMEMBERING)
def test_flags_under_the_groups_change_nothing_else(name):
    def batches(group_done):
        def make():
            return coins(group_done=group_done, truncate=True).append_transform(REMEMBERING[name]())

        return torch.cat(assert_collects_alike(make, use=staggered), 1)

    with_flags, without = batches(True), batches(False)
    for flag in ("done", "terminated", "truncated"):
        own = with_flags["next", "agents", flag]
        assert own.equal(with_flags["next", flag].unsqueeze(-2).expand_as(own))
    assert_same(with_flags.select(*without.keys(True, True)), without)


POSTPROCS = {
    **{name: STATELESS[name] for name in STATELESS.keys() - {"RewardScaling"}},
    "MultiStep": lambda: MultiStep(0.9, 2),
    "lock": lambda: lambda batch: batch.lock_(),
    "share": lambda: lambda batch: batch.share_memory_(),
    "edit": lambda: lambda batch: batch.apply_(lambda value: value.flip(0)),
    "select": lambda: lambda batch: batch.select("next"),
}


@pytest.mark.parametrize("name", sorted(POSTPROCS))
def test_as_a_postproc(name):
    walk = functools.partial(WalkEnv, seed=0, picture=600, num_envs=3, num_workers=0)
    assert_collects_alike(walk if name == "MultiStep" else coins, postproc=POSTPROCS[name]())


def test_our_postprocs_give_what_they_would_afterwards():
    dropping = ours.RenderTiles(renderer=tiled().tile_renderer(), keep_tiles=False)
    for make, postproc in (coins, ours.ToImage()), (tiled, dropping):
        afterwards = map(postproc, assert_collects_alike(make))
        for batch in assert_collects_alike(make, postproc=postproc):
            assert_same(batch, next(afterwards))


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("door", [lambda view: view.data, lambda view: view.numpy()])
def test_an_edit_that_torch_does_not_count_is_recorded(door, wrapped):
    def hide(view):
        door(view)[..., :8, :, :] = 0
        return view.sum((-1, -2, -3)) % 7

    def make():
        alias = envs.UnsqueezeTransform(-5, in_keys=[VIEW], out_keys=["alias"])
        return coins().append_transform(alias) if wrapped else coins()

    def policy(env):
        if wrapped:
            return TensorDictModule(lambda alias: hide(alias[:, 0]), ["alias"], [ACTION])
        return TensorDictModule(hide, [VIEW], [ACTION])

    for batch in assert_collects_alike(make, policy, batches=2):
        assert not batch[VIEW][..., :8, :, :].any()


def test_a_rollout_records_such_an_edit_too():
    env = coins()

    def hide(data):
        data[VIEW].numpy()[..., :8, :, :] = 0
        return env.rand_action(data)

    assert not env.rollout(4, hide, trust_policy=True)[VIEW][..., :8, :, :].any()


@pytest.mark.parametrize("engine", ["native", "lua"])
def test_the_frame_skip_transform_stops_at_an_episodes_end(engine):
    def played(env):
        torch.manual_seed(0)
        return env.rollout(7, break_when_any_done=False)

    kitchen = functools.partial(
        ours.MeltingpotEnv, "collaborative_cooking__cramped", seed=0, max_steps=5, engine=engine
    )
    skipping = kitchen().append_transform(envs.FrameSkipTransform(3))
    assert_same(played(skipping), played(kitchen(frame_skip=3)))


def test_skipped_frames_past_the_end_are_not_paid():
    def played(env):
        torch.manual_seed(0)
        return env.rollout(12, break_when_any_done=False)

    walk = functools.partial(WalkEnv, seed=0, num_envs=3, num_workers=0)
    skipping = played(walk().append_transform(envs.FrameSkipTransform(3)))
    assert skipping["next", "done"].any() and skipping["next", "reward"].any()
    built_in = played(walk(frame_skip=3))
    torch.testing.assert_close(skipping.pop(("next", "reward")), built_in.pop(("next", "reward")))
    assert_same(skipping, built_in)
