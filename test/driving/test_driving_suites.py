import collections
import concurrent.futures
import copy
import itertools
import pickle
import time

import pytest
from cases import QUICK_CHECKS
from driving_envs import CONTROLS, OldStyle
from torchrl.collectors import Collector
from torchrl.envs import ObservationNorm, RewardScaling, StepCounter, TransformedEnv

from torchrl_envs_ext import (
    DRIVING_OUTCOMES,
    BenchmarkEnvWrapper,
    BenchmarkSuite,
    DriveEnv,
)
from torchrl_envs_ext.cli.main import main

GRID = BenchmarkSuite("grid", [{"start": 1}, {"start": 2}], [{"weather": w} for w in (3, 6, 8)])
ENDINGS = BenchmarkSuite(
    "endings", [{"flags": [name], "length": 9 - i} for i, name in enumerate(DRIVING_OUTCOMES)]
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
@pytest.mark.parametrize("check", QUICK_CHECKS)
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


def test_an_episode_without_parameters_gets_no_other_episodes():
    raw, suite = OldStyle(), BenchmarkSuite("two", [{"length": 1}, {}])
    env = BenchmarkEnvWrapper(raw, suite, action_space=CONTROLS)
    assert [episode.steps for episode in env.evaluate(env.rand_action).episodes] == [1, 3]
    assert raw.resets[-1] == {}


def test_steps_from_two_threads_take_turns():
    class Slow(OldStyle):
        def step(self, control):
            time.sleep(0.001)
            return super().step(control)

    env = wrap(BenchmarkSuite("long", [{"length": 99}]), kind=Slow)
    data = env.rand_action(env.reset())

    def play(turn):
        after = env.step(data.clone())["next"] if turn % 2 else env.reset()
        return after["tick"].item() == 0

    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        assert list(threads.map(play, range(60))) == [True, False] * 30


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
@pytest.mark.parametrize("num_envs", [None, 3, 11])
def test_evaluate_drives_each_episode_once(num_envs):
    env = wrap(ENDINGS + GRID[:2], "random", num_envs=num_envs)
    report = env.evaluate(env.rand_action)
    assert [e.outcome for e in report.episodes] == [*DRIVING_OUTCOMES, "success", "success"]
    assert [e.steps for e in report.episodes] == [9, 8, 7, 6, 5, 4, 3, 2, 3, 3]
    assert report.rates["endings"] == dict.fromkeys(DRIVING_OUTCOMES, 1 / 8)
    assert len(env.report().episodes) == 10
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in str(report).split("\n")]
    assert rows[3] == ["grid", "2", "100.0%", *["0.0%"] * 7, "3.0"]
    assert rows[4][:4] == ["all", "10", "30.0%", "10.0%"]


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


def test_an_ending_without_a_reason_is_counted_as_other():
    env = wrap(BenchmarkSuite("silent", [{"flags": []}]) + GRID[:1])
    report = env.evaluate(env.rand_action)
    assert [e.outcome for e in report.episodes] == ["other", "success"]
    assert report.rates["silent"]["other"] == 1 and "other" in str(report)


def ticks_seen(env):
    seen = []
    env.evaluate(lambda td: seen.append(td["tick"].item()) or env.rand_action(td))
    return seen


@pytest.mark.oldest
def test_evaluate_plays_through_the_transforms_of_the_env_that_is_asked():
    base = wrap(GRID[:1])
    shifted = TransformedEnv(base, ObservationNorm(100.0, 1.0, in_keys=["tick"]))
    twice = TransformedEnv(shifted, ObservationNorm(0.0, 2.0, in_keys=["tick"]), auto_unwrap=False)
    assert ticks_seen(shifted) == [100, 101, 102]
    assert ticks_seen(base) == [0, 1, 2]
    assert ticks_seen(twice) == [200, 202, 204]
    for again in (copy.deepcopy(twice), pickle.loads(pickle.dumps(twice)), twice.to("cpu")):
        assert ticks_seen(again) == [200, 202, 204]
    assert len(base.report().episodes) == 4  # The copies have their own.
    assert not hasattr(TransformedEnv(DriveEnv(OldStyle, action_space=CONTROLS)), "evaluate")


def test_a_subclasss_own_evaluate_plays_through_transforms():
    class Twice(BenchmarkEnvWrapper):
        def evaluate(self, policy, **options):
            return [BenchmarkEnvWrapper.evaluate(self, policy, **options) for _ in range(2)]

    base = Twice(OldStyle(), GRID[:1], action_space=CONTROLS)
    env = base.append_transform(ObservationNorm(100.0, 1.0, in_keys=["tick"]))
    assert ticks_seen(env) == [100, 101, 102] * 2


@pytest.mark.oldest
@pytest.mark.parametrize("num_envs", [None, 2])
def test_a_transforms_time_limit_is_a_timeout_and_the_return_is_the_envs(num_envs):
    suite = BenchmarkSuite("a", [{"length": n} for n in (9, 2, 3, 9)])
    env = TransformedEnv(wrap(suite, num_envs=num_envs), StepCounter(3))
    env.append_transform(RewardScaling(0, 10))
    results = [
        (e.outcome, e.steps, e.episode_return) for e in env.evaluate(env.rand_action).episodes
    ]
    assert results == [("timeout", 3, 3), ("success", 2, 1.5), ("success", 3, 3), ("timeout", 3, 3)]


def test_a_failed_replay_loses_no_result(tmp_path):
    env = wrap(GRID, replay_dir=tmp_path / "replays")
    (tmp_path / "replays").rmdir()
    (tmp_path / "replays").touch()
    with pytest.raises(OSError, match=r"replay could not be saved.*report\(\)"):
        env.evaluate(env.rand_action)
    assert len(env.report().episodes) == 6
    (tmp_path / "replays").unlink()
    assert len(env.evaluate(env.rand_action).episodes) == len(list(tmp_path.glob("*/*.gif"))) == 6


def test_the_command_prints_what_finished_before_a_failure(monkeypatch, capsys):
    class Breaking(OldStyle):
        def reset(self, **params):
            if params.get("traffic_density") == 0.2:
                raise OSError("out of luck")
            return super().reset(**params)

    def build(**kwargs):
        env = DriveEnv(Breaking, action_space=CONTROLS)
        env.rule_based_policy = env.rand_action
        return env

    monkeypatch.setattr("torchrl_envs_ext.MetaDriveEnv", build)
    assert main(["drive", "MetaDriveCurve-v0"]) == 2
    out, err = capsys.readouterr()
    assert "| MetaDriveCurve-v0 |          2 |" in out and "out of luck" in err


@pytest.mark.parametrize(("name", "cell"), [("007", "007"), ("1e3", "1e3"), ("a|b\nc", r"a\|b c")])
def test_a_suites_name_stays_text_in_the_table(name, cell):
    env = wrap(BenchmarkSuite(name, [{}]))
    assert str(env.evaluate(env.rand_action)).split("\n")[2].startswith(f"| {cell} ")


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
        (lambda: BenchmarkSuite("a", itertools.repeat({})), "at most 1,000,000 episodes"),
        (lambda: BenchmarkSuite.load(GRID, col_is_failure="no"), "must be True or False"),
        (lambda: wrap(GRID).evaluate(None, progress="no"), "must be True or False"),
        (lambda: wrap(GRID, "shuffle"), "Unknown mode"),
        (lambda: wrap(GRID[:0]), "no episodes"),
        (lambda: wrap(GRID).reset(town="Town02"), "suite sets"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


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
