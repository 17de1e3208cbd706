"""`restore` under transforms and under a live collector, and snapshots that were damaged."""

import functools
import pickle

import pytest
import torch
import torchrl.collectors
from torchrl import envs

from torchrl_envs_ext import Collector, InequityAversion, MeltingpotEnv
from torchrl_envs_ext.testing import assert_same

pytestmark = pytest.mark.oldest

VIEW, REWARD = ("agents", "observation", "RGB"), ("agents", "reward")
game = functools.partial(MeltingpotEnv, "commons_harvest__open", seed=0, world_rgb=False)


class Fading(envs.Transform):
    """A user's transform, which remembers in plain attributes."""

    steps = 0

    def _step(self, before, after):
        self.steps += 1
        self.trace = getattr(self, "trace", 0) / 2 + after[REWARD] + self.steps
        return after.set(REWARD, self.trace)


TRANSFORMS = {
    "frames": lambda: envs.CatFrames(3, -1, [VIEW]),
    "pool": lambda: envs.TimeMaxPool([VIEW], T=3),
    "statistics": lambda: envs.VecNormV2([REWARD]),
    "own": Fading,
    "in the data": lambda: envs.Compose(envs.StepCounter(), InequityAversion(), envs.RewardSum()),
}


def played(env, steps, data=None, seed=1):
    """Returns the steps, and what the next one starts from."""
    torch.manual_seed(seed)
    data = env.reset() if data is None else data.clone()
    steps = env.rollout(steps, tensordict=data, auto_reset=False)
    return steps, env.step_mdp(steps[..., -1])


@pytest.mark.parametrize("num_envs", [None, 2])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_play_on_as_they_did(name, num_envs):
    env = envs.TransformedEnv(game(num_envs=num_envs), TRANSFORMS[name]())
    _, data = played(env, 6)
    snapshot = pickle.loads(pickle.dumps(env.snapshot()))
    first, _ = played(env, 5, data)
    for _ in range(2):
        env.restore(snapshot)
        assert_same(played(env, 5, data)[0], first)


def test_nested_wrappers_are_all_restored():
    inner = game().append_transform(TRANSFORMS["frames"]())
    env = envs.TransformedEnv(inner, Fading(), auto_unwrap=False)
    _, data = played(env, 4)
    snapshot, (first, _) = env.snapshot(), played(env, 3, data)
    inner.base_env.restore(snapshot, through=env)
    assert_same(played(env, 3, data)[0], first)
    with pytest.raises(ValueError, match="around this env"):
        game().restore(snapshot, through=env)


@pytest.mark.parametrize("name", ["frames", "pool"])
def test_one_rows_frames_go_to_another_row(name):
    one, two = (game(num_envs=n).append_transform(TRANSFORMS[name]()) for n in (None, 2))
    (_, data), (_, others) = played(one, 5), played(two, 3, seed=2)
    whole, others["agents", "action"] = two.snapshot(), torch.ones(2, 7, dtype=torch.int64)
    untouched = two.step(others.clone())["next"][0]
    two.restore(whole)
    two.restore(one.snapshot(), rows=[1])
    data["agents", "action"] = others["agents", "action"][1]
    after = two.step(others)["next"]
    assert after[1][VIEW].equal(one.step(data)["next"][VIEW])
    assert after[0][VIEW].equal(untouched[VIEW])


@pytest.mark.parametrize(
    ("name", "take", "rows", "message"),
    [
        ("frames", lambda env: env.base_env.snapshot(), None, "CatFrames remember"),
        ("own", lambda env: env.snapshot(), [0], "one memory for all rows"),
    ],
)
def test_what_would_play_otherwise_is_refused_whole(name, take, rows, message):
    env = game(num_envs=2).append_transform(TRANSFORMS[name]())
    _, data = played(env, 2)
    snapshot = take(env)
    played(env, 2, data)
    with pytest.raises(ValueError, match=message):
        env.restore(snapshot, rows)
    assert env.num_cycles == [4, 4]


@pytest.mark.parametrize("transform", [envs.RewardSum, TRANSFORMS["frames"]])
def test_the_games_own_observations_do_not_pass_for_the_transformed_ones(transform):
    env = game().append_transform(transform())
    _, data = played(env, 2)
    raw = env.restore(env.snapshot())
    with pytest.raises(ValueError, match="TensorDict that you had"):
        env.rand_step(raw)
    env.rand_step(data)


def collecting(kind, env):
    collector = kind(env, frames_per_batch=8, total_frames=-1)
    collector.next()
    return collector


@pytest.mark.parametrize("how", ["restore", "load"])
def test_our_collector_follows_in_new_trajectories(how):
    collector = collecting(Collector, env := game(num_envs=2))
    snapshot, state, shown = env.snapshot(), env.state_dict(), env.observe()
    last = collector.next()
    env.restore(snapshot, rows=[1]) if how == "restore" else env.load_state_dict(state)
    batch = collector.next()
    assert batch[VIEW][1, 0].equal(shown[VIEW][1])
    ids = batch["collector", "traj_ids"][:, 0].tolist()
    assert ids == ([0, 2] if how == "restore" else [2, 3])
    assert batch[VIEW][0, 0].equal(last["next"][VIEW][0, -1]) == (how == "restore")


@pytest.mark.parametrize("transformed", [False, True])
def test_a_collector_that_cannot_follow_refuses(transformed):
    env = game().append_transform(TRANSFORMS["frames"]()) if transformed else game()
    collector = collecting(Collector if transformed else torchrl.collectors.Collector, env)
    snapshot = env.snapshot()
    collector.next()
    env.restore(snapshot)
    with pytest.raises(RuntimeError, match="under a collector"):
        collector.rollout()
    collector.reset()
    assert collector.rollout().shape == (8,)


@pytest.mark.parametrize("kind", [Collector, torchrl.collectors.Collector])
def test_looking_ahead_leaves_a_collector_as_it_was(kind):
    def batches(looks):
        env = game()

        def look():
            if looks:
                snapshot = env.snapshot()
                env.step(env.observe().update(env.full_action_spec.zero() + 1))
                env.restore(snapshot)

        def policy(data):
            look()
            return data.update(env.full_action_spec.zero() + 1)

        collector = kind(env, policy, frames_per_batch=3, total_frames=-1, trust_policy=True)
        first = collector.next()
        look()
        return torch.cat([first, collector.next()])

    assert_same(batches(True), batches(False))


def test_a_flipped_bit_in_a_pickled_snapshot_is_refused():
    env = game()
    env.rollout(3)
    saved = pickle.dumps(env.snapshot())
    for place in range(200, len(saved) - 200, 97):
        damaged = bytearray(saved)
        damaged[place] ^= 1 << place % 8
        with pytest.raises(ValueError, match="damaged"):
            pickle.loads(damaged)
