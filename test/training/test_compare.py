"""`compare`, and the studies in examples/."""

import shutil

import pandas
import pytest
import scipy.stats
from paths import FIXTURES
from pieces import Predicting
from PIL import Image
from training_runs import GAME, HARVEST, QUIET, SMALL, example

from torchrl_envs_ext import compare, train
from torchrl_envs_ext.cli.main import main
from torchrl_envs_ext.training.tables import RunTables


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    kinds = {"a": {"frames": 240}, "b": {"frames": 120, "lr": 0.01, "algorithm": Predicting}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RunTables, "plot", lambda *_: None)
        for name, seed in ("a", 0), ("a", 1), ("a", 2), ("b", 0):
            train(
                HARVEST,
                folder / f"{name}{seed}",
                seed=seed,
                **kinds[name],
                **GAME,
                **SMALL,
                **QUIET,
            )
    return folder


def test_runs_are_grouped_over_their_seeds(runs):
    table = compare([*sorted(runs.iterdir()), runs / "a0"], ["entropy", "guess"]).summary()
    plain, own = "algorithm=ippo lr=0.002", "algorithm=Predicting lr=0.01"
    assert table["seeds"].xs("entropy", level=1).to_dict() == {plain: 3, own: 1}
    last = [pandas.read_csv(runs / f"a{seed}/curve.csv")["entropy"].iloc[-1] for seed in range(3)]
    bounds = scipy.stats.t.interval(0.95, 2, sum(last) / 3, scipy.stats.sem(last))
    assert table.loc[(plain, "entropy"), ["ci_low", "ci_high"]].tolist() == pytest.approx(bounds)
    assert table["mean"].xs("guess", level=1).notna().tolist() == [False, True]


def test_the_command_keeps_folders_apart_and_their_names_as_text(
    runs, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    names = ["=a|$x$", "_old"]
    for name in names:
        shutil.copytree(runs / "a0", f"{name}/run")
    shutil.copy(FIXTURES / "training_v1.pt", "_old/run/checkpoint.pt")
    assert main(["compare", *names, "--metrics", "peace", "clip_fraction", "--csv", "t.csv"]) == 0
    assert r"=a\|\$x$" in capsys.readouterr().out and Image.open("comparison.png").width > 500
    assert pandas.read_csv("t.csv")["run"].unique().tolist() == ["'=a|$x$", "_old"]
    legend = compare(names).plot().legends[0]
    assert [text.get_text() for text in legend.get_texts()] == ["=a|$x$ (1)", "_old (1)"]


def test_refusals(runs, tmp_path):
    shutil.copytree(runs / "a0", tmp_path / "copy")
    for folders, metric, words in (
        ([runs / "a0", tmp_path / "copy"], "entropy", "the same settings and seed"),
        (runs, "entrop", "Did you mean 'entropy'"),
        (tmp_path / "none", "entropy", "There is no checkpoint.pt"),
    ):
        with pytest.raises((ValueError, OSError), match=words):
            compare(folders, metric)


@pytest.mark.parametrize(
    ("study", "flags", "words"),
    [
        ("harvest_tax", [], "sustainability"),
        pytest.param("reward_exchange", [], "Self-interest 0.14", marks=pytest.mark.sweep),
        ("advantage_alignment", ["--scenarios", HARVEST], "AdvantageAlignment"),
    ],
)
def test_a_study_runs(tmp_path, capsys, no_plots, study, flags, words):
    example(study).main(["--out", str(tmp_path), "--frames", "1024", "--episodes", "2", *flags])
    assert words in capsys.readouterr().out
