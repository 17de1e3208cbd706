"""Workers that are given one seeded env play different episodes, the same in every run."""

import copy
import pickle

import pytest
import torch
from torchrl.collectors import MultiSyncCollector
from torchrl.envs import ParallelEnv, SerialEnv, StepCounter
from toy_env import WalkEnv

pytestmark = pytest.mark.oldest


def starts(env):
    try:
        return env.reset()["position"].reshape(-1, 2).tolist()
    finally:
        env.close()


def expected(size):
    return starts(WalkEnv(seed=3, num_envs=size, num_workers=0))


def test_a_serial_env_plays_as_a_batch_with_that_seed():
    assert starts(SerialEnv(3, WalkEnv(seed=3))) == expected(3)
    assert starts(SerialEnv(2, WalkEnv(seed=3, num_envs=2, num_workers=0))) == expected(4)


def test_so_does_one_that_copies_a_transformed_env():
    class Same:
        env = WalkEnv(seed=3).append_transform(StepCounter())

        def __call__(self):
            self.env.close = lambda **options: None  # SerialEnv closes the one that it measures.
            return self.env

    assert starts(SerialEnv(3, Same())) == expected(3)


def test_envs_with_seeds_of_their_own_keep_them():
    singles = [starts(WalkEnv(seed=seed))[0] for seed in (3, 4)]
    for kind, options in (SerialEnv, {}), (ParallelEnv, {"mp_start_method": "fork"}):
        assert starts(kind(2, [WalkEnv(seed=3), WalkEnv(seed=4)], **options)) == singles


def test_forked_workers():
    env = ParallelEnv(2, WalkEnv(seed=3), mp_start_method="fork")
    assert sorted(starts(env)) == sorted(expected(2))


@pytest.mark.sweep
def test_spawned_workers():
    assert starts(ParallelEnv(2, WalkEnv(seed=3), mp_start_method="spawn")) == expected(2)
    collector = MultiSyncCollector([WalkEnv(seed=3)] * 2, frames_per_batch=2, total_frames=2)
    try:
        assert collector.next()["position"].reshape(-1, 2).tolist() == expected(2)
    finally:
        collector.shutdown()


def test_a_plain_copy_still_plays_the_same_episodes():
    env = WalkEnv(seed=3)
    env(), env()
    assert pickle.loads(pickle.dumps(env)).seeds == copy.deepcopy(env).seeds == [3]
    env.set_seed(3)
    assert env().seeds == [3]


def test_a_list_seeds_each_row():
    env = WalkEnv(seed=0, num_envs=3, num_workers=0)
    kept = env.seeds[1]
    data = env.reset(seed=[7, None, 2**70])
    assert env.seeds == copy.copy(env).seeds == [7, kept, 2**70]
    assert torch.equal(data["position"][0], WalkEnv(seed=7).reset()["position"])
    with pytest.raises(ValueError, match="a list of 3"):
        env.reset(seed=[1, 2])
