"""`benchmark`, on the scenarios whose bots stand still, which need no models."""

import shutil
import tarfile

import pandas
import pytest
from paths import FIXTURES
from pieces import Predicting, Torso
from PIL import Image
from scipy import stats

from torchrl_envs_ext import (
    Evaluation,
    SmoothedRewards,
    benchmark,
    evaluate,
    load_policy,
    train,
)
from torchrl_envs_ext.benchmarking import recipe, run
from torchrl_envs_ext.benchmarking.folder import BenchmarkFolder
from torchrl_envs_ext.benchmarking.progress import Progress
from torchrl_envs_ext.benchmarking.results import BenchmarkResults
from torchrl_envs_ext.cli.main import main
from torchrl_envs_ext.meltingpot import catalogue

pytestmark = pytest.mark.usefixtures("no_plots")
KITCHEN = "collaborative_cooking__cramped"
ALONE = f"{KITCHEN}_2"
TINY = {"frames": 16, "episodes": 2, "processes": 1, "num_envs": 2, "steps": 4, "hidden": 4}
QUIET = {"video_steps": 0, "progress": False}
FLAGS = [
    word for name, value in TINY.items() for word in (f"--{name.replace('_', '-')}", str(value))
]
RETURN = "focal_per_capita_return"


@pytest.fixture(autouse=True)
def no_bots(monkeypatch):
    """As in a new cache, whatever this machine has fetched."""
    monkeypatch.setattr("torchrl_envs_ext.meltingpot.bots.models.locate", lambda bot: None)


def write_baselines(path, *rows):
    pandas.DataFrame(rows, columns=["scenario", "mapla", RETURN]).to_csv(path, index=False)
    return path


def unpacked(folder, version):
    """Returns a finished benchmark with the settings `TINY`, and the seeds 0 and 1."""
    with tarfile.open(FIXTURES / f"benchmark_v{version}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "benchmark"


def test_the_command_trains_plays_and_reports(tmp_path, capsys):
    table = write_baselines(tmp_path / "b.csv", (ALONE, "random", -10), (ALONE, "a|$b$", 30))
    words = ["--substrates", "*__cramped", "--baselines", str(table), "--video-steps", "0"]
    out = tmp_path / "out"
    assert main(["benchmark", "--out", str(out), *words, *FLAGS]) == 0
    said = capsys.readouterr()
    assert f"[1/1] {KITCHEN}, seed 0: playing {ALONE}." in said.err
    assert "2 scenarios were left out" in said.out and "torchrl-envs fetch --bots" in said.out

    policy = load_policy(out / KITCHEN / "seed_0" / "checkpoint.pt")
    trained_with = policy.training_state["recipe"]
    assert trained_with.items() >= (recipe.RECIPE.settings | {"processes": 1}).items()
    assert policy.network.observation_names[0] == "RGB" and trained_with["curiosity_frames"] == 4
    own = evaluate(policy, ALONE, episodes=2, seed=1000, progress=False)
    kept = Evaluation.from_json(out / KITCHEN / "seed_0" / "scenarios" / f"{ALONE}.json")
    assert kept.episodes.equals(own.episodes)
    row = pandas.read_csv(out / "substrates.csv").iloc[0]
    assert row["normalized_score"] == (own.episodes[RETURN].mean() + 10) / 40
    assert (row["substrate"], row["random"], row["a|$b$"]) == (KITCHEN, 0, 1)
    report = (out / "report.md").read_text()
    assert f"`{KITCHEN}_0`, `{KITCHEN}_1`." in report and r"a\|\$b$" in report
    assert Image.open(out / "substrates.png").width > 500


@pytest.mark.parametrize("stopped_in", ["train", "evaluate"])
def test_a_stopped_benchmark_goes_on(tmp_path, monkeypatch, capsys, stopped_in):
    def stop(*args, **options):
        if stopped_in == "train":
            train(*args, **options | {"frames": 8})
        raise KeyboardInterrupt

    def weights(folder):
        policy = load_policy(folder / KITCHEN / "seed_0" / "checkpoint.pt")
        return [each.tolist() for each in policy.parameters()]

    whole = benchmark(tmp_path / "whole", KITCHEN, **TINY, **QUIET)
    command = ["benchmark", "--out", str(tmp_path / "parts"), "--substrates", KITCHEN, *FLAGS]
    with monkeypatch.context() as patch:
        patch.setattr(run, stopped_in, stop)
        assert main([*command, "--video-steps", "0"]) == 130
    assert "The same command goes on" in capsys.readouterr().err
    parts = benchmark(tmp_path / "parts", KITCHEN, **TINY, **QUIET)
    assert parts.episodes.equals(whole.episodes) and len(whole.episodes) == 2
    assert weights(tmp_path / "parts") == weights(tmp_path / "whole")


@pytest.mark.parametrize(
    ("version", "optimizer", "views"), [(1, "adam", "rgb"), (2, "soap", "tiles")]
)
def test_a_saved_one_goes_on_with_its_own_recipe(tmp_path, version, optimizer, views):
    saved = unpacked(tmp_path, version)
    before = {path: path.read_bytes() for path in saved.glob("*/seed_*/**/*.*")}
    results = benchmark(saved, KITCHEN, seeds=[0, 1, 2], observations=views, **TINY, **QUIET)
    old, new = (
        load_policy(saved / KITCHEN / seed / "checkpoint.pt").training_state["recipe"]
        for seed in ("seed_0", "seed_2")
    )
    assert new.items() >= (old | {"seed": 2, "optimizer": optimizer}).items()
    assert results.runs["seed"].tolist() == [0, 1, 2] and len(results.episodes) == 6
    assert len(before) > 5 and all(path.read_bytes() == data for path, data in before.items())
    assert "over the 3 training seeds" in (saved / "report.md").read_text()


def test_other_work_is_neither_mixed_in_nor_replaced(tmp_path):
    saved = unpacked(tmp_path, 1)
    settings, run_folder = TINY | QUIET, saved / KITCHEN / "seed_0"
    for change, words in [
        ({"frames": 32}, "has frames 16, and now it is 32"),
        ({"idle": 0.5}, "has idle 0.1, and now it is 0.5"),
        ({"algorithm": Predicting}, "has own_algorithm unset, and now it is 'Predicting'"),
    ]:
        with pytest.raises(ValueError, match=words):
            benchmark(saved, KITCHEN, **settings | change)
    train(out=run_folder, resume=True, frames=24, **QUIET)
    shutil.rmtree(run_folder / "scenarios")
    with pytest.raises(ValueError, match="trained beyond the benchmark's budget"):
        benchmark(saved, KITCHEN, **settings)
    (saved / "benchmark.json").write_text("{")
    with pytest.raises(ValueError, match=r"benchmark\.json is damaged"):
        benchmark(saved, KITCHEN, **settings)


def test_the_recipe_follows_a_games_players_and_events_and_the_users_changes():
    def settings(players, has_events, **changes):
        return recipe.RECIPE.for_game(players, has_events, {"minutes": 2}, changes)

    two, eight = settings(2, True), settings(8, True)
    assert {name for name in two if two[name] != eight[name]} == recipe.RECIPE.by_game
    assert all(two[name] == 4 * eight[name] for name in recipe.RECIPE.by_game)
    assert two.keys() - settings(2, False).keys() == {"curiosity", "curiosity_frames"}
    assert two.keys() - settings(2, True, idle=0).keys() == {"idle_steps", "wander"}
    assert settings(2, True, num_envs=3)["num_envs"] == 3


def test_a_folder_has_one_run_at_a_time(tmp_path):
    (first := BenchmarkFolder(tmp_path)).open(recipe.RECIPE, {})
    with pytest.raises(BlockingIOError, match="Another run is using"):
        benchmark(tmp_path, KITCHEN, **TINY, **QUIET)
    first.close()


@pytest.mark.sweep
def test_a_users_pieces_are_trained_and_played(tmp_path):
    pieces = {"transform": SmoothedRewards, "network": Torso, "algorithm": Predicting}
    options = TINY | {"processes": 2, "observations": "tiles"}
    results = benchmark(tmp_path, KITCHEN, **pieces, **options, **QUIET)
    assert results.settings["own_network"] == "Torso" and len(results.episodes) == 2
    assert "guess" in pandas.read_csv(tmp_path / KITCHEN / "seed_0" / "curve.csv")


@pytest.mark.sweep
def test_every_substrate_takes_the_recipe(tmp_path):
    results = benchmark(tmp_path, **TINY | {"episodes": 1}, **QUIET)
    assert results.runs["substrate"].tolist() == sorted(catalogue.substrates())
    assert len(results.left_out) + len(results.scenarios()) == 312


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"substrates": ["clean_upp"]}, "clean_up"),
        ({"substrates": []}, "substrates is empty"),
        ({"seeds": 3}, "seeds must be a list"),
        ({"seeds": [1, 1]}, "none twice"),
        ({"seed": 1}, "pass `seeds`"),
        ({"num_players": 3}, "the scenarios play the stock games"),
        ({"max_steps": 3}, "the scenarios play the stock games"),
        ({"hiden": 3}, "hidden"),
        ({"lr": -1}, "lr must be"),
        ({"curiosity": 0, "curiosity_frames": 5}, "needs `curiosity`"),
        ({"episodes": 0}, "episodes must be"),
        ({"minutes": 1, "frames": 1}, "not both"),
        ({"baselines": FIXTURES / "digests.json"}, "is not a table"),
    ],
    ids=str,
)
def test_refusals_leave_no_folder(tmp_path, options, words):
    with pytest.raises(ValueError, match=words):
        benchmark(tmp_path / "out", **{"substrates": KITCHEN, **options})
    assert not any(tmp_path.iterdir())


def results_of(returns, ranges, published):
    """`returns` has each seed's episodes, by scenario."""
    played = {
        (seed, name.rpartition("_")[0], name): own
        for name, seeds in returns.items()
        for seed, own in enumerate(seeds)
    }
    runs = [{"substrate": "any", "seed": seed, "frames": 1} for seed, *_ in played]
    return BenchmarkResults({}, runs, played, {}, ranges, published)


def test_a_far_score_leaves_room_for_the_others_in_the_plot():
    returns = {"coins_0": [[0.5, 0.5]], "daycare_0": [[70, 70]]}
    published = {name: {"a": 0} for name in returns}
    (axes,) = results_of(returns, dict.fromkeys(returns, (0, 1)), published).plot().axes
    zero, one, last = (axes.transScale + axes.transLimits).transform([[0, 0], [1, 0], [70, 0]])
    assert one[0] - zero[0] > 0.35 and last[0] < 1


def test_means_go_by_substrate_first_and_are_capped():
    returns = {
        "coins_0": [[0, 2], [2, 4]],
        "coins_1": [[5, 5], [7, 7]],
        "coins_2": [[99, 99], [99, 99]],
        "daycare_0": [[30, 30], [10, 10]],
    }
    ranges = dict.fromkeys(["coins_0", "coins_1", "daycare_0"], (0, 10))
    published = {"coins_0": {"a": 1, "b": 4}, "coins_1": {"a": 3}, "daycare_0": {"a": 8, "b": 6}}
    results = results_of(returns, ranges, published)
    assert results.unscored == ["coins_2"]
    low, high = stats.t.interval(0.95, 1, 0.4, stats.sem([0.3, 0.5]))
    coins, daycare = results.substrates().to_numpy().tolist()
    assert coins == pytest.approx([2, 0.4, low, high, 0.2, float("nan")], nan_ok=True)
    assert daycare[:2] == [1, 2] and daycare[4:] == [0.8, 0.6]
    summary = results.summary()
    assert summary["normalized_score"].to_dict() == pytest.approx(
        {"all": 0.7, "tuned on": 1, "not tuned on": 0.4}
    )
    assert summary["a"].tolist() == pytest.approx([0.5, 0.8, 0.2])
    assert summary.loc["all", "score_high"] == pytest.approx((1 + high) / 2)
    assert results.scenarios()[RETURN].tolist() == [2, 6, 99, 20]


def test_one_seeds_interval_is_over_episodes_and_returns_need_no_baselines():
    results = results_of({"coins_0": [[0, 2, 7]], "coins_1": [[2, 2, 3]]}, None, None)
    expected = [2, 8 / 3, *stats.t.interval(0.9, 2, 8 / 3, stats.sem([1, 2, 5]))]
    assert results.substrates(0.9).loc["coins"].tolist() == pytest.approx(expected)
    with pytest.raises(ValueError, match="pass `baselines`"):
        results.summary()


def test_a_substrate_with_no_playable_scenario_is_trained_and_reported(tmp_path):
    results = benchmark(tmp_path, "coins", **TINY, **QUIET)
    assert len(results.left_out) == 7 and results.substrates().empty
    assert "0 scenarios on 0 substrates" in (tmp_path / "report.md").read_text()


def test_the_time_left_follows_what_has_been_timed(monkeypatch, capsys):
    times = iter([0, 3600, 3600, 3720, 0, 0])
    monkeypatch.setattr("torchrl_envs_ext.benchmarking.progress.monotonic", lambda: next(times))
    progress = Progress({"train": 2, "score": 3}, {"train": 300}, True)
    for kind in "train", "score", "score":
        with progress.doing(kind, kind):
            pass
    assert capsys.readouterr().err.splitlines() == [
        "train. Over 10 min left.",
        "score. Over 1 h 0 min left.",
        "score. About 1 h 4 min left.",
    ]


def test_a_resumed_piece_does_not_shorten_the_time_left(capsys):
    progress = Progress({"train": 3}, {"train": 300}, True)
    for is_whole in False, True:
        with progress.doing("train", "train", is_whole):
            pass
    assert capsys.readouterr().err.endswith("About 10 min left.\n")
