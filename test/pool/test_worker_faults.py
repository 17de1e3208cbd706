"""What happens when a simulator, a worker or the parent fails."""

import concurrent.futures
import contextlib
import gc
import os
import resource
import select
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import pytest
from paths import SUPPORT
from torchrl.collectors import Collector
from toy import DIE, HANG, RAISE
from toy_env import WalkEnv, act, mask, play, reset_rows

from torchrl_envs_ext import WorkerError
from torchrl_envs_ext.testing import assert_same

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def make(closing):
    """Builds a reset env: rows 0 and 1 in one worker, 2 and 3 in another."""

    def build(**kwargs):
        defaults = {"length": 50, "faults": True, "seed": 0, "num_envs": 4, "num_workers": 2}
        env = closing(WalkEnv(**defaults | kwargs))
        env.reset()
        return env

    return build


def stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def running(pid):
    try:
        return stat(pid)[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until_gone(pids):
    deadline = time.monotonic() + 30
    while any(map(running, pids)):
        assert time.monotonic() < deadline, f"{pids} are still running"
        time.sleep(0.01)


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    wait_until_gone([pid])


def holdings():
    """This process's open files, shared blocks and children."""
    gc.collect()
    children = Path(f"/proc/self/task/{os.getpid()}/children")
    return (
        len(os.listdir("/proc/self/fd")),
        Path("/proc/self/maps").read_text().count("memfd:torchrl_envs_ext"),
        children.read_text() if children.exists() else None,
    )


def assert_recovers(env):
    """After a reset, the env equals one that never failed."""
    healthy = WalkEnv(length=50, faults=True, num_envs=4, num_workers=0)
    assert_same(play(env, env.reset(seed=1), 3), play(healthy, healthy.reset(seed=1), 3))


def test_an_exception_brings_its_row_and_traceback(make):
    env = make()
    pids = env.worker_pids
    with pytest.raises(WorkerError, match=r"(?s)row 2 .*toy\.py.*the toy broke") as raised:
        env.step(act(env, 0, 0, RAISE, 0))
    assert raised.value.rows == (2,)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    with pytest.raises(RuntimeError, match=r"Row 2 .* lost its episode"):
        env.step(act(env, 0, 0, 0, 0))
    reset_rows(env, 0, 0, 1, 0)
    env.step(act(env, 0, 0, 0, 0))
    assert env.worker_pids == pids
    assert_recovers(env)


def test_without_workers_the_exception_is_the_simulators_own(make):
    env = make(num_workers=0)
    with pytest.raises(ZeroDivisionError) as raised:
        env.step(act(env, 0, RAISE, 0, 0))
    assert "row 1" in raised.value.__notes__[0]
    assert_recovers(env)


def test_a_worker_that_dies_or_is_killed(make):
    env = make()
    with pytest.raises(WorkerError, match=r"rows \[2, 3\] .* exited with code 3. Call reset"):
        env.step(act(env, 0, 0, 0, DIE))
    assert_recovers(env)
    kill(env.worker_pids[0])
    with pytest.raises(WorkerError, match=r"rows \[0, 1\] .* killed by signal 9") as raised:
        env.step(act(env, 0, 0, 0, 0))
    assert raised.value.rows == (0, 1)
    assert_recovers(env)
    kill(env.worker_pids[0])
    assert_recovers(env)
    assert len(env.worker_pids) == 2


def test_a_worker_killed_in_mid_step_is_noticed_without_the_timeout(make):
    env = make(worker_timeout=1e6)
    threading.Timer(0.1, os.kill, (env.worker_pids[1], signal.SIGKILL)).start()
    with pytest.raises(WorkerError, match="killed by signal 9"):
        env.step(act(env, 0, 0, HANG, 0))


def test_a_hung_or_stopped_worker_times_out(make):
    env = make(worker_timeout=1.5)
    pids = env.worker_pids
    os.kill(pids[1], signal.SIGSTOP)
    with pytest.raises(WorkerError, match=r"timed out after 1.5 s \(worker_timeout\)"):
        env.step(act(env, HANG, 0, 0, 0))
    assert not any(map(running, pids))
    assert_recovers(env)


def test_a_partial_reset_does_not_hide_a_lost_neighbour(make):
    env = make()
    kill(env.worker_pids[0])
    reset_rows(env, 1, 0, 0, 0)
    with pytest.raises(RuntimeError, match=r"Row 1 .* lost its worker"):
        env.step(act(env, 0, 0, 0, 0))


@pytest.mark.parametrize(
    ("fault", "lost", "options"),
    [
        (DIE, [2, 3], {}),
        (RAISE, [2], {"truncate": False}),
        (RAISE, [2], {"num_workers": 0}),
        (HANG, [2, 3], {"worker_timeout": 1.5}),
    ],
)
def test_restart_ends_only_the_lost_rows(make, fault, lost, options):
    env = make(on_worker_failure="restart", **options)
    healthy = make(**options | {"num_workers": 0})
    with pytest.warns(RuntimeWarning, match="end here and restart"):
        frame, data = env.step_and_maybe_reset(env.observe().update(act(env, 0, 0, fault, 0)))
    after, flags = frame["next"], [[row in lost] for row in range(4)]
    assert after["done"].tolist() == flags
    assert after["truncated" if options.get("truncate", True) else "terminated"].tolist() == flags
    assert not after["reward"][lost].any()
    healthy.step(act(healthy, 0, 0, 0, 0))
    reset_rows(healthy, *(row in lost for row in range(4)))
    assert_same(play(env, data, 3), play(healthy, healthy.observe(), 3))


def test_restart_ends_a_row_whose_worker_died_while_it_stood_still(make):
    env = make(on_worker_failure="restart")
    with pytest.warns(RuntimeWarning, match=r"Rows \[2\]"):
        env.step(act(env, 0, 0, DIE, 0, _step=mask(0, 0, 1, 0).flatten()))
    reset_rows(env, 0, 0, 1, 0)
    with pytest.warns(RuntimeWarning, match=r"Rows \[3\]"):
        after = env.step(act(env, 0, 0, 0, 0))["next"]
    assert after["truncated"].flatten().tolist() == [False, False, False, True]


@pytest.mark.oldest
def test_a_collector_outlives_a_killed_worker(make):
    env = make(faults=False, on_worker_failure="restart")
    collector = Collector(env, frames_per_batch=12)
    collector.next()
    kill(env.worker_pids[0])
    with pytest.warns(RuntimeWarning, match="killed by signal 9"):
        data = collector.next()
    assert data["next", "truncated"].nonzero()[:, :2].tolist() == [[0, 0], [1, 0]]
    assert len(data["collector", "traj_ids"].unique()) == 6


def test_a_reset_that_keeps_failing_raises_even_with_restart(make, tmp_path):
    broken = tmp_path / "broken"
    env = make(broken=broken, on_worker_failure="restart")
    broken.write_text("reset")
    with pytest.warns(RuntimeWarning, match="Retrying"), pytest.raises(WorkerError, match="broken"):
        env.reset()
    broken.write_text("build")
    kill(env.worker_pids[0])
    with pytest.raises(LookupError, match="broken build"):
        env.reset()
    broken.unlink()
    assert_recovers(env)


def test_a_failed_construction_leaves_nothing(tmp_path):
    broken = tmp_path / "broken"
    broken.write_text("build")
    before = holdings()
    with pytest.raises(LookupError, match="broken build"):
        WalkEnv(broken=broken, num_workers=2)
    with pytest.raises(RuntimeError, match="device"):
        WalkEnv(device="nowhere", num_workers=1)
    assert holdings() == before


def test_closing_or_dropping_an_env_leaves_nothing():
    before = holdings()
    env = WalkEnv(num_workers=1)
    env.reset()
    assert holdings()[1] == before[1] + 1
    env.close()
    assert holdings() == before
    WalkEnv(num_workers=1).reset()
    assert holdings() == before


def test_ctrl_c_in_a_step_can_be_caught_and_the_env_reset(make):
    env = make()
    busy = env.worker_pids[0]
    threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            env.step(act(env, HANG, 0, 0, 0))
    finally:
        signal.signal(signal.SIGINT, handler)
    assert not running(busy)
    with pytest.raises(RuntimeError, match="interruption"):
        env.step(act(env, 0, 0, 0, 0))
    assert_recovers(env)


# The pool alone, which needs no torch, and so starts quickly. There is no __main__ guard.
PARENT = """
import functools, os, signal, sys, time
from toy import SPIN, Walk
import numpy as np
from torchrl_envs_ext.pool.supervisor import WorkerPool
from torchrl_envs_ext.protocol import Episode, Episodes, RowConfig

signal.signal(signal.SIGINT, signal.default_int_handler)
first = Episodes.of([Episode(0, 0)] * 2)
pool = WorkerPool(functools.partial(Walk, faults=True), RowConfig(), first, 2, 300)
pool.run("reset", np.array([True, True]), {}, by_row=[first])
print(*pool.pids, flush=True)
if os.fork() == 0:  # Like a DataLoader's process: it must not keep the workers alive.
    sys.stdin.read()
    os._exit(0)
if sys.argv[1] == "exception":
    raise ValueError
pool.buffers.actions["action",][0] = SPIN
pool.run("step", np.array([True, False]))
"""


@pytest.mark.parametrize("ending", ["SIGKILL", "SIGTERM", "SIGINT", "exception"])
def test_no_worker_outlives_its_parent(ending):
    with subprocess.Popen(
        [sys.executable, "-c", PARENT, ending],
        cwd=SUPPORT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
    ) as parent:
        pids = list(map(int, parent.stdout.readline().split()))
        assert len(pids) == 2
        try:
            if ending != "exception":
                assert select.select([parent.stdout], [], [], 60)[0]
                assert parent.stdout.readline() == b"spinning\n"
                parent.send_signal(getattr(signal, ending))
            assert parent.wait(60) != 0
            wait_until_gone(pids)
        finally:
            for pid in filter(running, pids):
                os.kill(pid, signal.SIGKILL)


def test_the_buffers_are_nameless_and_not_limited_by_dev_shm(closing):
    env = closing(WalkEnv(picture=40 * 2**20, num_envs=2, num_workers=1))
    assert env.reset()["picture"].numel() > 64 * 2**20
    maps = Path(f"/proc/{env.worker_pids[0]}/maps").read_text()
    assert "memfd:torchrl_envs_ext" in maps
    assert "/dev/shm" not in maps


@pytest.mark.parametrize("memfd", [True, False])
def test_too_little_shared_memory_is_a_clear_error(make, monkeypatch, memfd):
    if not memfd:
        monkeypatch.delattr(os, "memfd_create")
        assert_recovers(make(num_workers=1))
    with contextlib.ExitStack() as undo:
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        undo.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**26, limits[1]))
        with pytest.raises(MemoryError, match=r"134.2 MB of shared memory.*Lower num_envs"):
            WalkEnv(picture=2**26, num_envs=2, num_workers=1)


def test_idle_workers_use_no_cpu_and_import_no_torch(make):
    env = make(num_workers=1)
    assert not {"torch", "tensorflow", "pytest"} & set(env._call("modules")[0])
    (pid,) = env.worker_pids
    while stat(pid)[0] != "S":
        time.sleep(0.01)
    ticks = stat(pid)[11:13]
    time.sleep(0.5)
    assert stat(pid)[11:13] == ticks


def test_envs_outlive_the_threads_that_built_them_and_run_side_by_side(make):
    def run(env):
        return play(env, env.reset(), 60)

    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        envs = list(threads.map(lambda _: make(num_workers=1), range(2)))
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        results = list(threads.map(run, envs))
    expected = run(make(num_workers=0))
    for result in results:
        assert_same(result, expected)


@pytest.mark.parametrize("policy", ["raise", "restart"])
def test_a_replacement_that_fails_to_start_is_tried_once_more(closing, tmp_path, policy):
    broken = tmp_path / "broken"
    env = closing(WalkEnv(faults=True, broken=broken, num_workers=1, on_worker_failure=policy))
    env.reset()
    with pytest.raises(WorkerError) if policy == "raise" else pytest.warns(RuntimeWarning):
        env.step(act(env, DIE))
    broken.write_text("build")
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = lambda *_: broken.unlink()  # The retry is announced.
        with pytest.raises(LookupError) if policy == "raise" else contextlib.nullcontext():
            env.reset()
    broken.unlink(missing_ok=True)
    env.reset()
    assert not env.step(act(env, 0))["next", "done"].any()
