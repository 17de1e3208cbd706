"""Melting Pot in TorchRL's own parallel envs and collectors."""

import functools
import importlib.util
import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile

import pytest
import torch
from no_network import with_only_loopback
from paths import PROJECT
from tensordict import TensorDict
from torchrl.collectors import Collector, MultiAsyncCollector, MultiSyncCollector
from torchrl.envs import ParallelEnv, SerialEnv
from toy_env import WalkEnv, play

from torchrl_envs_ext import MeltingpotEnv, _cache
from torchrl_envs_ext.testing import assert_same

# Its map and colours depend on the seed, so the first picture tells two seeds apart.
make = functools.partial(MeltingpotEnv, "coins", max_steps=4, world_rgb=False)


def assert_played_by(row, env):
    """Plays a row's actions in a single env, which must give the same data."""
    data = env.reset()
    for theirs in row.unbind(0):
        ours, data = env.step_and_maybe_reset(data.update(theirs.select(env.action_key)))
        assert_same(theirs.select(*ours.keys(True, True)), ours)
    env.close()


def chain(seed, length):
    return WalkEnv(seed=seed, num_envs=length, num_workers=0).seeds


@pytest.mark.oldest
def test_collector_rows_equal_single_envs(closing):
    env = closing(make(seed=3, num_envs=3, num_workers=2))
    data = torch.cat([b.clone() for b in Collector(env, frames_per_batch=9, total_frames=18)], -1)
    assert len(data["collector", "traj_ids"].unique()) == 6
    for row, seed in zip(data, env.seeds, strict=True):
        assert_played_by(row, make(seed=seed))


@pytest.mark.parametrize(
    ("method", "given"),
    [
        pytest.param("fork", "env", marks=pytest.mark.oldest),
        pytest.param("fork", "factory", marks=pytest.mark.oldest),
        ("spawn", "both"),
        pytest.param("spawn", "env", marks=pytest.mark.sweep),
        pytest.param("spawn", "factory", marks=pytest.mark.sweep),
    ],
)
def test_parallel_env(closing, method, given):
    env = closing(make(seed=0))
    env.reset()
    source = {"env": env, "factory": lambda: make(), "both": [env, make]}[given]
    parallel = closing(ParallelEnv(2, source, mp_start_method=method))
    parallel.set_seed(5)
    data = play(parallel, parallel.reset(), 6)
    for row, seed in zip(data, chain(5, 2), strict=True):
        assert_played_by(row, make(seed=seed))
    parallel.close()
    assert env.rollout(2).numel() == 2


@pytest.mark.oldest
@pytest.mark.parametrize("workers", [0, 1])
def test_forked_copies_of_a_batch_are_independent(closing, workers):
    env = closing(WalkEnv(num_envs=2, num_workers=workers))
    before, pids = env.reset(), env.worker_pids
    parallel = closing(ParallelEnv(2, env, mp_start_method="fork"))
    data = play(parallel, parallel.reset(), 12)
    seeds = [seed for pair in parallel.seeds for seed in pair]
    assert len({*seeds, *env.seeds}) == 6
    for row, seed in zip(data.reshape(4, 12), seeds, strict=True):
        assert_played_by(row, WalkEnv(seed=seed))
    parallel.close()
    assert env.worker_pids == pids
    assert_same(env.observe(), before)
    assert env.rollout(2).shape == (2, 2)


@pytest.mark.oldest
@pytest.mark.parametrize("batch", [{}, {"num_envs": 1, "num_workers": 1}])
def test_an_env_inherited_through_fork_plays_without_disturbing_the_original(closing, batch):
    env, twin = closing(make(seed=1, **batch)), closing(make(seed=1))
    expected = play(twin, twin.reset(), 6)
    env.reset()  # The next episode is now being built in a thread, which a fork leaves behind.

    def check():
        assert_same(play(env, env.reset(), 6).reshape(-1), expected)
        env.close()

    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    assert_same(play(env, env.observe(), 6).reshape(-1), expected)
    child.join(120)
    assert child.exitcode == 0


@pytest.mark.oldest
def test_an_env_serves_as_its_own_factory(closing):
    env = closing(WalkEnv(seed=3))
    serial = closing(SerialEnv(2, env))
    serial.set_seed(4)
    assert (serial.seeds, env.seeds) == ([[seed] for seed in chain(4, 2)], [3])
    unpickled = closing(pickle.loads(pickle.dumps(env)))
    assert unpickled() is unpickled
    assert closing(unpickled()) is not unpickled
    with pytest.raises(TypeError, match="takes no arguments"):
        env(seed=1)


@pytest.mark.oldest
def test_a_serial_env_chains_the_seeds_of_batches(closing):
    env = closing(SerialEnv(2, functools.partial(WalkEnv, num_envs=2, num_workers=0)))
    env.set_seed(1)
    assert [seed for pair in env.seeds for seed in pair] == chain(1, 4)


@pytest.mark.oldest
def test_single_collectors_seeded_in_a_chain(closing):
    seed, rows = 9, []
    for _ in range(2):
        env = closing(WalkEnv(seed=0, num_envs=2, num_workers=0))
        collector = Collector(env, frames_per_batch=24)
        seed = collector.set_seed(seed)
        collector.reset()
        rows += collector.next().unbind(0)
    for row, seed in zip(rows, chain(9, 4), strict=True):
        assert_played_by(row, WalkEnv(seed=seed))


def test_multi_sync_collectors_seeded_in_a_chain_share_no_episodes():
    factory = functools.partial(make, seed=0, num_envs=2, num_workers=1)
    collector = MultiSyncCollector(
        [factory, factory], frames_per_batch=24, total_frames=24, cat_results="stack"
    )
    try:
        assert collector.set_seed(9) == chain(9, 5)[-1]
        (data,) = [batch.clone() for batch in collector]
    finally:
        collector.shutdown()
    for row, seed in zip(data.reshape(4, 6), chain(9, 4), strict=True):
        assert_played_by(row, make(seed=seed))


@pytest.mark.sweep
def test_multi_async_collector_given_an_env(closing):
    env = closing(make(seed=2, num_envs=2, num_workers=1))
    collector = MultiAsyncCollector([env], frames_per_batch=6, total_frames=12)
    try:
        data = torch.cat([batch.clone() for batch in collector], -1)
    finally:
        collector.shutdown()
    for row, seed in zip(data, chain(2, 2), strict=True):
        assert_played_by(row, make(seed=seed))


@pytest.mark.sweep
@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs the extra [ray]")
def test_the_ray_example(tmp_path):
    # Without this file Ray asks cloud metadata servers where it runs, usage stats or not.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    example = PROJECT / "examples" / "ray_collector.py"
    options = "--substrate coins --address local --steps 5 --batches 1 --seed 4 --out batch.pt"
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # A socket's path has a length limit.
        variables = {
            "HOME": str(tmp_path),
            _cache.CACHE_VARIABLE: str(_cache.cache_dir()),
            "RAY_TMPDIR": short,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Keeps Ray on the loopback address.
        }
        result = subprocess.run(
            with_only_loopback(sys.executable, example, *options.split()),
            env={**os.environ, **variables},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert result.returncode == 0, result.stderr
    assert "20 frames" in result.stdout
    batch = TensorDict(torch.load(tmp_path / "batch.pt", weights_only=True), [2, 2, 5])
    for row, seed in zip(batch.reshape(4, 5), chain(4, 2) + chain(5, 2), strict=True):
        assert_played_by(row, make(seed=seed, max_steps=None))
