"""A native batch: threads, groups, processes, forks and interruptions."""

import os
import signal
import threading
import time

import edits
import psutil
import pytest
import torch
from tensordict import TensorDict
from torchrl.envs import MarlGroupMapType
from toy_env import mask

from torchrl_envs_ext import MeltingpotEnv, WorkerError, testing
from torchrl_envs_ext.meltingpot.errors import LuaError
from torchrl_envs_ext.pool.cores import usable_cores

COMMONS = "commons_harvest__open"


def rollout(name, steps=24, **options):
    torch.manual_seed(0)
    with MeltingpotEnv(name, seed=3, max_steps=10, events=True, **options) as env:
        return env.rollout(steps, break_when_any_done=False)


@pytest.mark.oldest
@pytest.mark.parametrize("observations", ["rgb", "tiles"])
def test_results_depend_on_neither_threads_nor_workers(observations):
    options = {"num_envs": 11, "observations": observations, "frame_skip": 3}
    expected = rollout("clean_up", 8, num_threads=1, **options)
    for plan in ({"num_threads": 2}, {"num_threads": 64}, {"num_workers": 2, "num_threads": 2}):
        testing.assert_same(rollout("clean_up", 8, **options, **plan), expected)


def test_rows_of_coins_hold_different_games_and_equal_the_lua():
    data = rollout("coins", num_envs=3, frame_skip=2)
    assert len({row["RGB"][0].numpy().tobytes() for row in data}) == 3
    testing.assert_same(
        data, rollout("coins", num_envs=3, frame_skip=2, engine="lua", num_workers=0)
    )


@pytest.mark.parametrize("observations", ["rgb", "tiles"])
@pytest.mark.parametrize("num_envs", [None, 3])
@pytest.mark.parametrize(
    "group_map",
    [
        MarlGroupMapType.ONE_GROUP_PER_AGENT,
        {"odd": ["player_3", "player_1"], "even": ["player_0", "player_2"]},
        {"all": ["player_3", "player_2", "player_1", "player_0"]},
    ],
)
def test_groups_are_drawn_in_place_as_they_are_copied_from_buffers(
    group_map, num_envs, observations
):
    options = {"group_map": group_map, "num_envs": num_envs, "observations": observations}
    options |= {"roles": ["default"] * 4, "float_dtype": torch.float32}
    buffered = rollout(COMMONS, num_workers=0, on_worker_failure="restart", **options)
    testing.assert_same(rollout(COMMONS, **options), buffered)


def test_processes_are_started_only_when_asked_for(closing):
    def workers(**options):
        return len(closing(MeltingpotEnv(COMMONS, num_envs=4, **options)).worker_pids)

    assert workers() == workers(num_threads=3) == 0
    assert workers(num_workers=1) == 1
    assert workers(on_worker_failure="restart") == min(usable_cores(), 4)


def test_a_killed_worker_is_replaced(closing):
    env = closing(MeltingpotEnv(COMMONS, num_envs=2, num_workers=2))
    data = env.reset()
    os.kill(env.worker_pids[1], signal.SIGKILL)
    with pytest.raises(WorkerError):
        env.rand_step(data)
    assert env.rollout(2).shape == (2, 2)


def test_rows_that_stand_still_keep_their_observations(closing):
    env = closing(MeltingpotEnv(COMMONS, seed=0, num_envs=2, events=True))
    first = env.reset(TensorDict({"_reset": mask(False, True)}, [2]))
    assert not first["RGB"][0].any() and first["RGB"][1].any()
    env.reset()
    before = env.rollout(40)[:, -1]["next"]
    after = env.rand_step(before.exclude("agents").set("_step", torch.tensor([True, False])))[
        "next"
    ]
    assert env.num_cycles == [41, 40]
    testing.assert_same(after[1].exclude(env.reward_key), before[1].exclude(env.reward_key))


def engine_threads(before):
    return [t for t in psutil.Process().threads() if t.id not in before]


def test_idle_threads_sleep_and_closing_ends_them():
    before = {thread.id for thread in psutil.Process().threads()}
    with MeltingpotEnv(COMMONS, num_envs=30, num_threads=3) as env:
        env.rollout(3)
        threads = [psutil.Process(thread.id) for thread in engine_threads(before)]
        assert len(threads) == 2
        deadline = time.monotonic() + 60
        while any(thread.status() != psutil.STATUS_SLEEPING for thread in threads):
            assert time.monotonic() < deadline
        switches = [thread.num_ctx_switches() for thread in threads]
        time.sleep(0.2)
        assert [thread.num_ctx_switches() for thread in threads] == switches
    assert env.is_closed and not engine_threads(before)


def test_an_env_steps_on_after_a_fork(closing, tmp_path):
    env = closing(MeltingpotEnv(COMMONS, seed=0, num_envs=30, num_threads=3, observations="tiles"))
    data = env.rand_action(env.step_mdp(env.rollout(3)[:, -1]))
    if (child := os.fork()) == 0:
        try:
            torch.save(env.step(data)["next", "TILES"], tmp_path / "child")
            env.close()
        finally:
            os._exit(0)
    expected = env.step(data)["next", "TILES"]
    assert os.waitpid(child, 0)[1] == 0
    assert torch.equal(torch.load(tmp_path / "child"), expected)


def endless(settings):
    settings["maxEpisodeLengthFrames"] = 10**12
    edits.arguments(StochasticIntervalEpisodeEnding={"minimumFramesPerEpisode": 10**9})(settings)


@pytest.mark.parametrize("num_threads", [1, 2])
def test_a_long_step_lets_other_threads_run_and_obeys_ctrl_c(closing, num_threads):
    config = edits.edited(COMMONS, endless)
    env = closing(MeltingpotEnv(config, num_envs=8, num_threads=num_threads, frame_skip=10**9))
    data = env.reset()

    def interrupt():
        while not any(env.num_cycles):
            time.sleep(0.01)
        signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    other = threading.Thread(target=interrupt)
    try:
        other.start()
        with pytest.raises(KeyboardInterrupt):
            env.rand_step(data)
    finally:
        other.join()
        signal.signal(signal.SIGINT, before)
    with pytest.raises(RuntimeError, match="interruption"):
        env.rand_step(data)
    assert env.reset()["RGB"].any()


def test_an_error_in_the_rules_names_its_row_and_spares_the_others(closing):
    config = edits.edited(COMMONS, edits.arguments(Edible={"waitState": "gone"}))
    env = closing(MeltingpotEnv(config, seed=0, num_envs=3))
    with pytest.raises(LuaError, match=r"(?s)at step \d+ \(seed \d+, .*no state 'gone'") as error:
        env.rollout(500)
    assert "of the batch" in error.value.__notes__[0] and len(set(env.num_cycles)) == 1
    assert env.reset()["RGB"].any()
