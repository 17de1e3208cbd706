"""Seeds, masks and arguments of the base env, on the toy simulator."""

import copy
import os
import pickle

import pytest
import torch
from tensordict import TensorDict
from torchrl.envs import RewardSum, TransformedEnv
from toy_env import WalkEnv, act, mask, play, reset_rows

from torchrl_envs_ext import testing
from torchrl_envs_ext.pool.cores import usable_cores
from torchrl_envs_ext.protocol import Episode
from torchrl_envs_ext.testing import assert_same

pytestmark = pytest.mark.oldest


def test_episode_seeds_never_change():
    # Saved states name episodes, so these values are part of their format.
    assert [Episode(0, 0).seed, Episode(0, 1).seed, Episode(7, 10**6).seed] == [
        1180961181,
        3841457582,
        2224646868,
    ]


def test_streams_do_not_repeat_and_neighbours_share_nothing():
    seeds = [Episode(stream, index).seed for stream in range(4) for index in range(1000)]
    assert len(set(seeds)) == len(seeds)


@pytest.mark.parametrize("workers", [0, 1, 2, 3])
def test_each_row_equals_a_single_env_whatever_the_workers(closing, workers):
    batch = closing(WalkEnv(seed=5, num_envs=5, num_workers=workers, frame_skip=2))
    assert len(batch.worker_pids) == workers
    data = play(batch, batch.reset(), 12)
    assert batch.seeds[0] == 5
    assert len(set(batch.seeds)) == 5
    for row, seed in enumerate(batch.seeds):
        single = closing(WalkEnv(seed=seed, frame_skip=2))
        assert_same(data[row], play(single, single.reset(), 12))
        assert batch.episode_seed[row] == single.episode_seed


def test_seeds_chain_across_batches(closing):
    small, large, single = (closing(WalkEnv(num_envs=size, num_workers=0)) for size in (2, 4, None))
    after = large.set_seed(3)
    assert small.set_seed(small.set_seed(3)) == after
    assert small.seeds == large.seeds[2:]
    assert single.set_seed(3) == large.seeds[1]
    assert large.set_seed(3, static_seed=True) == 3
    assert large.seeds == [3] * 4


def test_unseeded_envs_differ_and_show_their_seed(closing):
    first, second = closing(WalkEnv()), closing(WalkEnv())
    assert first.seeds != second.seeds
    assert_same(first.reset(), second.reset(seed=first.seeds[0]))


def test_global_generators_are_left_alone(closing):
    before = torch.get_rng_state()
    env = closing(WalkEnv(seed=1, num_envs=2, num_workers=0))
    play(env, env.reset(seed=2), 10)
    assert torch.equal(before, torch.get_rng_state())


def test_a_partial_reset_with_a_seed_keeps_the_other_streams(closing):
    env = closing(WalkEnv(seed=0, num_envs=2, num_workers=0))
    env.reset()
    kept = env.seeds[1]
    env.reset(TensorDict({"_reset": mask(1, 0)}, [2]), seed=9)
    assert env.seeds == [9, kept]
    env.reset()
    assert env.episode_seed == [Episode(9, 1).seed, Episode(kept, 1).seed]


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_starts_the_same_streams(closing, copier):
    env = closing(WalkEnv(length=4, seed=1, num_envs=2, num_workers=0))
    env.set_seed(8)
    first = env.reset()
    assert_same(closing(copier(env)).reset(), first)
    unseeded = closing(WalkEnv())
    assert closing(copier(unseeded)).seeds != unseeded.seeds


def summed(env):
    return TransformedEnv(env, RewardSum())


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("wrap", [lambda env: env, summed], ids=["plain", "transformed"])
def test_partial_steps_and_resets_equal_single_envs(closing, wrap, workers):
    batch = closing(wrap(WalkEnv(length=50, seed=0, num_envs=3, num_workers=workers)))
    singles = [closing(wrap(WalkEnv(length=50, seed=seed))) for seed in batch.seeds]
    data, rows = batch.reset(), [single.reset() for single in singles]
    generator = torch.Generator().manual_seed(0)
    for turn in range(30):
        chosen = torch.rand(3, generator=generator) < 0.5
        if turn % 4 == 3:
            data = batch.reset(data.set("_reset", chosen.unsqueeze(-1)))
            for index in chosen.nonzero():
                rows[index] = singles[index].reset()
        else:
            # A row that stands still may hold any action.
            action = act(batch, *torch.where(chosen, turn % 3, -7).tolist(), _step=chosen)
            stepped = batch.step(data.update(action))
            assert not stepped["next", "reward"][~chosen].any()
            data = batch.step_mdp(stepped)
            for index in chosen.nonzero():
                single = singles[index]
                rows[index] = single.step_mdp(
                    single.step(rows[index].update(act(single, turn % 3)))
                )
        expected = torch.stack([row.exclude("action") for row in rows])
        assert_same(data.select(*expected.keys()), expected, f"The rows at turn {turn}")


@pytest.mark.parametrize("wrap", [lambda env: env, summed], ids=["plain", "transformed"])
def test_a_finished_row_may_stand_still(closing, wrap):
    env = closing(wrap(WalkEnv(length=1, num_envs=2, num_workers=0)))
    data = env.step_mdp(env.step(env.reset().update(act(env, 0, 0, _step=mask(1, 0).flatten()))))
    with pytest.raises(RuntimeError, match=r"Row 0 .* has finished its episode. Call reset"):
        env.step(data.exclude("_step").update(act(env, 0, 0)))
    after = env.step(data.update(act(env, 0, 0, _step=mask(0, 1).flatten())))["next"]
    assert after["done"].all()
    assert torch.equal(after["position"][0], data["position"][0])


def test_a_mask_of_the_wrong_size_is_refused(closing):
    env = closing(WalkEnv(num_envs=2, num_workers=0))
    with pytest.raises(ValueError, match="one flag per env"):
        env.reset(TensorDict({"_reset": torch.ones(2, 3, dtype=torch.bool)}, [2]))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ([[0, 0], [0, -1]], r"in row 1 is -1; expected an integer from 0 to 2"),
        ([[3, 0], [0, 0]], r"in row 0 is 3"),
        ([[0.0, 0], [0, 0]], r"has dtype float32"),
        ([[0, 0, 0], [0, 0, 0]], r"has shape \(2, 3\); expected shape \(2, 2\)"),
        (None, "No action under 'action'"),
    ],
)
def test_a_bad_action_leaves_every_row_untouched(closing, action, message):
    env, twin = (closing(WalkEnv(seed=0, num_envs=2, num_workers=0)) for _ in range(2))
    data = env.reset()
    with pytest.raises(KeyError if action is None else ValueError, match=message):
        env.step(data if action is None else data.clone().set("action", torch.tensor(action)))
    assert_same(play(env, data, 5), play(twin, twin.reset(), 5))


def test_steps_out_of_turn_say_what_to_call():
    env = WalkEnv(num_envs=2, num_workers=0)
    with pytest.raises(RuntimeError, match=r"Row 0 .* has not been reset. Call reset\(\)"):
        env.step(act(env, 0, 0))
    reset_rows(env, 1, 0)
    with pytest.raises(RuntimeError, match=r"Row 1 .* has not been reset"):
        env.step(act(env, 0, 0))
    env.close()
    with pytest.raises(RuntimeError, match="the env is closed"):
        env.reset()


@pytest.mark.parametrize(("truncate", "key"), [(True, "truncated"), (False, "terminated")])
def test_max_steps_counts_frames(closing, truncate, key):
    env = closing(WalkEnv(length=50, max_steps=5, frame_skip=2, truncate=truncate))
    after = env.rollout(9)["next"]
    assert after[key].flatten().tolist() == [False, False, True]
    assert after["terminated"].any() != truncate


def test_how_many_workers_run(closing):
    assert closing(WalkEnv()).worker_pids == []
    alone = closing(WalkEnv(num_workers=2))
    assert (alone.batch_size, len(alone.worker_pids)) == ((2,), 2)
    assert len(closing(WalkEnv(num_envs=1, num_workers=4)).worker_pids) == 1
    assert len(closing(WalkEnv(num_envs=3)).worker_pids) == min(3, usable_cores())


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_usable_cores_follow_the_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert usable_cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(
    "bad",
    [
        {"num_envs": 0},
        {"num_envs": 2.0},
        {"num_workers": -1},
        {"seed": -1},
        {"seed": True},
        {"max_steps": 0},
        {"frame_skip": 0},
        {"float_dtype": torch.int32},
        {"worker_timeout": 0},
        {"worker_timeout": float("nan")},
        {"on_worker_failure": "restrat"},
        {"batch_size": [3]},
    ],
    ids=str,
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        WalkEnv(**bad)


def test_a_timeout_without_workers_warns():
    with pytest.warns(RuntimeWarning, match="worker_timeout has no effect"):
        WalkEnv(num_envs=2, num_workers=0, worker_timeout=5)


def test_large_outputs_reuse_only_memory_that_nothing_refers_to(closing):
    testing.check_no_aliasing(lambda **kwargs: WalkEnv(picture=2**16, num_workers=0, **kwargs), 20)
    env = closing(WalkEnv(picture=2**16, seed=0))
    pictures = [env.reset()["picture"] for _ in range(3)]
    views = [pictures[0][5:9], pictures[1].numpy()[:4], torch.from_dlpack(pictures[2])[:4]]
    values = [view.tolist() for view in views]
    del pictures
    addresses = {env.reset()["picture"].data_ptr() for _ in range(50)}
    assert [view.tolist() for view in views] == values
    assert len(addresses) < 10
