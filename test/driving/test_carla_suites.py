"""DI-drive's suites, on an env that behaves as its CARLA env does."""

import copy
import re

import pytest
import torch
from driving_envs import CONTROLS, CarlaStandIn
from gymnasium import spaces
from paths import PROJECT
from torchrl.envs import check_env_specs

from torchrl_envs_ext import (
    DRIVING_OUTCOMES,
    BenchmarkEnvWrapper,
    BenchmarkSuite,
    DriveEnv,
    DriveEnvWrapper,
)


@pytest.fixture
def poses(tmp_path):
    folder = tmp_path / "poses"
    folder.mkdir()
    for task in ("straight", "turn", "changelane", "full", "nocrash"):
        for town in ("Town01", "Town02", "Town04"):
            (folder / f"{task}_{town}.txt").write_text("1 3\n")
    return folder


def forward(td):
    ones = torch.ones(*td.shape, 1)
    return td.update({"action": {"steer": 0 * ones, "throttle": ones, "brake": 0 * ones}})


def carla(start, end, raw=None, **kwargs):
    params = {"start": start, "end": end}
    return DriveEnvWrapper(
        raw or CarlaStandIn(), action_space=CONTROLS, reset_params=params, **kwargs
    )


def test_the_manuals_example(poses, monkeypatch):
    page = (PROJECT / "docs/driving.md").read_text()
    (code,) = re.findall(r"needs: a CARLA server -->\n```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(poses.parent)
    exec(code, names := {"carla_env": CarlaStandIn()})
    assert len(names["report"].episodes) == 36
    assert {episode.outcome for episode in names["report"].episodes} == {"success"}


def test_the_route_ahead_is_padded_and_masked():
    env = carla(1, 3)
    check_env_specs(env)
    start = env.reset(start=2, end=25)  # Longer than the route that showed the shapes.
    after = env.rollout(40, forward, auto_reset=False, tensordict=start)["next"]
    assert after["waypoint_list"].shape == (23, 100, 4)
    for name in ("waypoint_list", "direction_list"):
        assert after[f"{name}_mask"].sum(-1).tolist() == [20, 20, *range(20, -1, -1)]
        assert not after[name][~after[f"{name}_mask"]].any()
    assert after["waypoint_list"][-3, :3].tolist() == [[115, 0, 1, 0], [120, 0, 1, 0], [0] * 4]
    assert after["birdview"].shape == (23, 9, 16, 16)


def test_rows_in_workers_have_routes_of_different_lengths(closing):
    suite = BenchmarkSuite("two", [{"start": 0, "end": 2}, {"start": 0, "end": 7}])
    base = DriveEnv(CarlaStandIn, action_space=CONTROLS, num_envs=2, num_workers=1)
    env = closing(BenchmarkEnvWrapper(base, suite))
    assert env.reset()["waypoint_list_mask"].sum(-1).tolist() == [2, 7]
    assert [episode.steps for episode in env.evaluate(forward).episodes] == [2, 7]


def test_a_space_or_max_lengths_sets_the_padded_length():
    space = spaces.Dict(waypoint_list=spaces.Box(-1e4, 1e4, (20, 4)))
    assert carla(0, 3, observation_space=space).reset()["waypoint_list"].shape == (20, 4)
    env = carla(0, 3, max_lengths={"waypoint_list": 5, "direction_list": None})
    data = env.reset()
    assert (data["waypoint_list"].shape, data["direction_list"].shape) == ((5, 4), (3,))
    with pytest.raises(ValueError, match=r"shape \(6, 4\).*max_lengths=\{'waypoint_list': N\}"):
        env.reset(end=6)


@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        ({"lidar": 9}, r"names \['lidar'\], but the observation has only"),
        ({"speed": 9}, "not a list"),
        ({"waypoint_list": 10**9}, "at most 1,000,000"),
        (20, "must be a dict"),
    ],
)
def test_bad_max_lengths_are_named(lengths, message):
    with pytest.raises(ValueError, match=message):
        carla(0, 3, max_lengths=lengths)


def test_a_seed_warns_that_the_traffic_will_differ():
    with pytest.warns(UserWarning, match="DI-drive's seed"):
        carla(0, 3, seed=0)


@pytest.mark.parametrize(
    ("incidents", "rules", "outcome", "truncated"),
    [
        ({2: "ran_light off_route"}, {"ran_light_is_failure": True}, "ran_light", False),
        ({2: "off_route"}, {"off_route_is_failure": True}, "off_road", False),
        ({2: "ran_light", 4: "off_route"}, {}, "timeout", True),
        ({2: "collided"}, {}, "collided", True),
    ],
)
def test_flags_that_end_an_episode_and_flags_that_do_not(incidents, rules, outcome, truncated):
    raw = CarlaStandIn({0: incidents}, time_allowed=3, **rules)
    last = carla(0, 9, raw).rollout(9, forward)["next"][-1]
    assert (DRIVING_OUTCOMES[last["outcome"]], last["truncated"]) == (outcome, truncated)


def test_a_passing_flag_does_not_explain_our_time_limit():
    env = carla(0, 9, CarlaStandIn({0: {2: "ran_light off_route"}}), max_steps=2)
    assert DRIVING_OUTCOMES[env.rollout(9, forward)["next", "outcome"][-1]] == "timeout"


def test_a_red_light_is_counted_and_reported():
    raw = CarlaStandIn({1: {2: "ran_light"}}, ran_light_is_failure=True)
    suite = BenchmarkSuite("lights", [{"start": 1, "end": 9}, {"start": 2, "end": 4}])
    report = BenchmarkEnvWrapper(raw, suite, action_space=CONTROLS).evaluate(forward)
    assert [(e.outcome, e.steps) for e in report.episodes] == [("ran_light", 2), ("success", 2)]
    header, _, row = ([c.strip() for c in line.split("|")] for line in str(report).split("\n"))
    assert row[header.index("ran light")] == "50.0%" and "other" not in header


@pytest.mark.parametrize(
    ("rule", "outcomes"),
    [(None, ["collided", "success"]), (True, ["collided"] * 2), (False, ["success"] * 2)],
)
def test_no_setting_leaks_into_the_next_suite(poses, rule, outcomes):
    raw = CarlaStandIn({1: {1: "collided"}})
    env = BenchmarkEnvWrapper(
        raw,
        ["NoCrashTown01-v6", "FullTown01-v2"],
        benchmark_dir=poses,
        col_is_failure=rule,
        action_space=CONTROLS,
    )
    assert [episode.outcome for episode in env.evaluate(forward).episodes[::2]] == outcomes
    shown = [(s["n_pedestrians"], s["disable_two_wheels"]) for s in raw.history[-3:-1]]
    assert shown == [(250, True), (0, False)]


def test_every_name_loads(poses):
    names = [name for name in BenchmarkSuite.available() if "MetaDrive" not in name]
    assert sum("Town0" in name for name in names) == 81 and len(names) == 81 + 20 + 2
    assert len(BenchmarkSuite.load(names, benchmark_dir=poses).names) == 81


@pytest.mark.parametrize(
    ("name", "weathers", "traffic", "switched"),
    [
        ("FullTown01-v0", [1, 3, 6, 8], (0, 0), {"respawn_peds": False}),
        ("FullTown01-v3", [1, 3, 6, 8], (20, 50), {}),
        ("FullTown02-v4-np", [4, 14], (15, 0), {}),
        ("FullTown04-v6", [1, 8, 14], (20, 0), {}),
        ("ChangeLaneTown04-v2", [4, 14], (0, 0), {}),
        ("FullTown02-noweather", [1], (15, 0), {}),
        ("NoCrashTown02-v6", [10, 14], (70, 150), {"disable_two_wheels": True}),
        ("NoCrashTown01-v5-np", [1, 3, 6, 8], (100, 0), {"disable_two_wheels": True}),
        ("NoCrashTown01-v8", [4, 14], (100, 250), {}),
        ("NoCrashTown02_noweather_dense", [1], (70, 200), {}),
    ],
)
def test_a_suites_parameters(poses, name, weathers, traffic, switched):
    fixed = {
        "start": 1,
        "end": 3,
        "town": re.search(r"Town\d\d", name)[0],
        "n_vehicles": traffic[0],
        "n_pedestrians": traffic[1],
        "col_is_failure": name.startswith("NoCrash"),
        "disable_two_wheels": False,
        **switched,
    }
    suite = BenchmarkSuite.load(name, benchmark_dir=poses)
    assert [episode.params for episode in suite] == [{**fixed, "weather": w} for w in weathers]


@pytest.mark.parametrize(
    ("group", "names"),
    [
        ("train", "FullTown01-v1 StraightTown01-v1 TurnTown01-v1"),
        ("test", "FullTown02-v2 StraightTown02-v1 TurnTown02-v1"),
        ("train_multilane", "FullTown04-v1 StraightTown04-v1 ChangeLaneTown04-v1"),
        ("dense", "NoCrashTown01-v5 NoCrashTown01-v6 NoCrashTown02-v5 NoCrashTown02-v6"),
        ("ntown2p", "NoCrashTown02-v7 NoCrashTown02-v8"),
    ],
)
def test_a_groups_suites(poses, group, names):
    assert BenchmarkSuite.load(group, benchmark_dir=poses).names == names.split()


def test_pose_files_of_one_carla_version(poses):
    (poses / "carla100/096").mkdir(parents=True)
    (poses / "carla100/096/nocrash_Town01.txt").write_text("7 8\n")
    where = {"benchmark_dir": poses, "carla_version": "096"}
    assert BenchmarkSuite.load("NoCrashTown01-v1", **where)[0].params["start"] == 7
    with pytest.warns(UserWarning, match=r"no effect on nocrash_Town02\.txt"):
        assert BenchmarkSuite.load("NoCrashTown02-v1", **where)[0].params["start"] == 1
    with pytest.warns(UserWarning, match="only to CARLA suites"):
        assert len(BenchmarkSuite.load("MetaDrive", **where)) == 75
    (poses / "nocrash_Town02.txt").unlink()
    with pytest.raises(FileNotFoundError, match=r"nocrash_Town02\.txt in .*096"):
        BenchmarkSuite.load("NoCrashTown02-v1", **where)


def test_the_default_suite_and_a_copy_after_its_file_changed(poses):
    env = BenchmarkEnvWrapper(CarlaStandIn(), benchmark_dir=poses, action_space=CONTROLS)
    (poses / "full_Town01.txt").write_text("5 6\n")
    assert env.suite.names == ["FullTown01-v0"]
    assert list(copy.copy(env).suite) == list(env.suite)
