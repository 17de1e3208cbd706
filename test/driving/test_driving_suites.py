import collections
import copy

import pytest
from driving_envs import CONTROLS, OldStyle
from torchrl.collectors import Collector
from torchrl.envs import StepCounter, TransformedEnv

from torchrl_envs_ext import (
    DRIVING_OUTCOMES,
    BenchmarkEnvWrapper,
    BenchmarkSuite,
    DriveEnv,
    testing,
)
from torchrl_envs_ext.cli.main import main

GRID = BenchmarkSuite("grid", [{"start": 1}, {"start": 2}], [{"weather": w} for w in (3, 6, 8)])
ENDINGS = BenchmarkSuite(
    "endings", [{"flags": [name], "length": 7 - i} for i, name in enumerate(DRIVING_OUTCOMES)]
)


def wrap(suite, mode="order", *, num_envs=None, seed=0, kind=OldStyle, **kwargs):
    env = DriveEnv(kind, action_space=CONTROLS, num_envs=num_envs, num_workers=0, **kwargs)
    return BenchmarkEnvWrapper(env, suite, mode, seed=seed)


def draw(env, count):
    drawn = []
    for _ in range(count):
        env.reset()
        drawn.append(env.episode)
    return drawn


@pytest.mark.oldest
@pytest.mark.parametrize("mode", ["order", "random"])
@pytest.mark.parametrize(
    "check", [c for c in testing.CHECKS if c is not testing.check_seeds_across_processes]
)
def test_conforms(check, mode):
    check(lambda **kwargs: wrap(GRID, mode, **kwargs), 8)


def test_a_suite_is_routes_times_conditions():
    assert [tuple(episode.params.values()) for episode in GRID] == [
        (1, 3), (1, 6), (1, 8), (2, 3), (2, 6), (2, 8),
    ]  # fmt: skip


def test_suites_combine_and_each_counts_once():
    suite = BenchmarkSuite.load("metadrivecurve-v0", ["MetaDrive", GRID]) + GRID
    assert suite.names[0] == "MetaDriveCurve-v0" and suite.names[-1] == "grid"
    assert len(suite.names) == 6 and len(suite) == 5 * 15 + 6


def test_order_visits_each_once_then_wraps_and_a_seed_restarts_it():
    raw = OldStyle()
    env = BenchmarkEnvWrapper(raw, GRID, action_space=CONTROLS)
    raw.resets.clear()
    assert draw(env, 8) == [*GRID, *GRID[:2]]
    assert raw.resets == [episode.params for episode in [*GRID, *GRID[:2]]]
    env.set_seed(5)
    assert draw(env, 1) == [GRID[0]]


def test_random_follows_the_seed_and_covers_the_suite():
    first = draw(wrap(GRID, "random", seed=1), 120)
    assert first == draw(wrap(GRID, "random", seed=1), 120)
    assert first != draw(wrap(GRID, "random", seed=2), 120)
    counts = collections.Counter(map(GRID.index, first))
    assert len(counts) == 6 and min(counts.values()) >= 10
    assert [rows[0] for rows in draw(wrap(GRID, "random", seed=1, num_envs=2), 9)] == first[:9]


def test_a_copy_starts_the_same_episodes():
    env = wrap(GRID, "random", seed=3)
    assert draw(env, 9) == draw(copy.deepcopy(env), 9)


@pytest.mark.oldest
@pytest.mark.parametrize("num_envs", [None, 3, 9])
def test_evaluate_drives_each_episode_once(num_envs):
    env = wrap(ENDINGS + GRID[:2], "random", num_envs=num_envs)
    report = env.evaluate(env.rand_action)
    assert [e.outcome for e in report.episodes] == [*DRIVING_OUTCOMES, "success", "success"]
    assert [e.steps for e in report.episodes] == [7, 6, 5, 4, 3, 2, 3, 3]
    assert report.rates["endings"] == dict.fromkeys(DRIVING_OUTCOMES, 1 / 6)
    assert len(env.report().episodes) == 8
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in str(report).split("\n")]
    assert rows[3] == ["grid", "2", "100.0%", *["0.0%"] * 5, "3.0"]
    assert rows[4][:4] == ["all", "8", "37.5%", "12.5%"]


def test_a_collector_fills_the_report():
    env = wrap(GRID)
    assert str(env.report()) == "No episode has finished."
    collector = Collector(TransformedEnv(env, StepCounter()), frames_per_batch=18, total_frames=18)
    list(collector)
    collector.shutdown()
    assert sorted(GRID.index(type(GRID[0])(e.suite, e.params)) for e in env.report().episodes) == [
        *range(6)
    ]


def test_a_failed_reset_skips_no_episode():
    env = wrap(BenchmarkSuite("bad", [{"town": "Atlantis"}, {"town": "Town01"}]))
    for _ in range(2):
        with pytest.raises(RuntimeError, match="no such town"):
            env.reset()


def test_an_episode_lost_to_a_failure_is_no_timeout():
    class Fragile(OldStyle):
        def step(self, control):
            if self.params["weather"] == 6:
                raise ConnectionError("server gone")
            return super().step(control)

    env = wrap(GRID, kind=Fragile, on_worker_failure="restart")
    with pytest.warns(RuntimeWarning, match="server gone"):
        report = env.evaluate(env.rand_action)
    assert [e.outcome for e in report.episodes] == ["success"] * 4


def test_an_ending_without_a_reason_is_not_guessed():
    env = wrap(BenchmarkSuite("silent", [{"flags": []}]) + GRID)
    with pytest.raises(ValueError, match=r"no known reason.*success, collided"):
        env.rollout(9)
    env.rollout(9)
    assert list(env.report().rates) == ["grid"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: BenchmarkSuite.load("NoCrashTown01-v9"), "Did you mean 'NoCrashTown01-v"),
        (lambda: BenchmarkSuite.load("NoCrash"), "needs benchmark_dir"),
        (lambda: BenchmarkSuite.load([]), "at least one suite"),
        (lambda: BenchmarkSuite("a", [(1, 2)]), "routes must be a non-empty list of dicts"),
        (lambda: BenchmarkSuite("a", [{"x": 1}], []), "conditions must be"),
        (lambda: BenchmarkSuite("a", [{"x": 1}], [{"x": 2}]), r"both set \['x'\]"),
        (lambda: GRID + BenchmarkSuite("grid", [{}]), "Two different suites"),
        (lambda: wrap(GRID, "shuffle"), "Unknown mode"),
        (lambda: wrap(GRID[:0]), "no episodes"),
        (lambda: wrap(GRID).reset(town="Town02"), "suite sets"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_carla_suites(tmp_path):
    for town in ("Town01", "Town02"):
        for task in ("straight", "turn", "full"):
            (tmp_path / f"{task}_{town}.txt").write_text("1 2\n3 4\n5 6\n")
        (tmp_path / "carla100/096").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"carla100/096/nocrash_{town}.txt").write_text("7 8\n")
    suite = BenchmarkSuite.load("CoRL2017", "NoCrash", benchmark_dir=tmp_path, carla_version="096")
    assert len(suite) == 2 * 6 * (4 * 3 + 3 * 1)
    dense = [e.params for e in suite if e.suite == "NoCrashTown02-v6"]
    fixed = {"start": 7, "end": 8, "town": "Town02", "n_vehicles": 70, "n_pedestrians": 150}
    assert dense == [{**fixed, "col_is_failure": True, "weather": w} for w in (10, 14)]
    full = [e.params for e in suite if e.suite == "FullTown01-v3"]
    assert [p["weather"] for p in full] == [1, 3, 6, 8] * 3 and full[0]["n_vehicles"] == 20
    with pytest.raises(FileNotFoundError, match=r"nocrash_Town01\.txt in .*099"):
        BenchmarkSuite.load("NoCrash", benchmark_dir=tmp_path)


def routes(folder, content):
    (folder / "turn_Town01.txt").write_bytes(content)
    suite = BenchmarkSuite.load("TurnTown01-v2", benchmark_dir=folder)
    return [(episode.params["start"], episode.params["end"]) for episode in suite[::2]]


@pytest.mark.parametrize(
    "content",
    [
        b"12 340\n5 0\n",
        b"12 340\r\n5 0",
        b"12 340\r5 0\r",
        b"\xef\xbb\xbf12 340\n5 0\n",
        b"\n  12   340 \n \n5 0\n\n",
        b"12\t340\n5\t\t0\t\n",
        b"12,340\n,\n5, 0,\n",
        b'"12";"340"\n"5";"0"\n',
        b"12.0 340.0\n5.0 0.0\n",
        b"1.200000000000000000e+01 3.4E+02\n5.0e+00 0.0e+00\n",
        b"start end\n12 340\n5 0\n",
        b"start pose  end pose\n12 340\n5 0\n",
        b"target pose  start pose\n340 12\n0 5\n",
        b"\xef\xbb\xbfRoutes of Town01,\r\n\r\nStart,End\r\n12,340\r\n5,0\r\n",
        b"d\xe9part;arriv\xe9e\n12;340\n5;0\n",
        b"end_id,startId\n340,12\n0,5\n",
        b"# end start\n340 12\n0 5\n",
        b"# 2 routes\n12 340 # uphill, 3 lanes\n5 0\n",
        b",start,end,note\n0,12,340,easy\n1,5,0,\n",
        b"12\xc2\xa0340\n5 0\n",
    ],
)
def test_pose_files_as_people_save_them(tmp_path, content):
    assert routes(tmp_path, content) == [(12, 340), (5, 0)]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (b"12 340\n\n5\n", 3),
        (b"12 340\r\n5 0 7\r\n", 2),
        (b"12 3x0\n5 0\n", 1),
        (b"l2 340\n5 0\n", 1),
        (b"start end\n12 -1\n", 2),
        (b"12 1.5\n", 1),
        (b"12 1.25e+01\n", 1),
        (b"12,340\n#DIV/0!,0\n", 2),
        (b"start,end\n#N/A,#N/A\n5,0\n", 2),
        (b"nan nan\n5 0\n", 1),
        (b"12 1.000\n", 1),
        (b"1,200 340\n", 1),
        (b"12 340\nstart end\n", 2),
        (b"id,start,end\n1,,340\n", 2),
        (b"id,start,end\n1,340\n", 2),
        (b"12 3\xff40\n", 1),
        ("12 340\n".encode("utf-16"), 1),
    ],
)
def test_a_bad_line_is_named(tmp_path, content, line):
    with pytest.raises(ValueError, match=rf"turn_Town01\.txt, line {line}: expected two"):
        routes(tmp_path, content)


def test_a_file_without_routes_is_refused(tmp_path):
    with pytest.raises(ValueError, match="holds no routes"):
        routes(tmp_path, b"start,end\n")


@pytest.mark.parametrize(
    ("suite", "message"), [("NoCrash", "is a CARLA suite"), ("MetaDriveCurv", "MetaDriveCurve-v0")]
)
def test_the_command_refuses_other_suites(suite, message, capsys):
    assert main(["drive", suite]) == 2
    assert message in capsys.readouterr().err
