"""Users' names stay text in tables, CSV files and plots."""

import csv
import json

import pandas as pd
import pytest
from scenario_policies import CRAMPED

from torchrl_envs_ext import Evaluation, cross_play, evaluate
from torchrl_envs_ext._tables import markdown

NAMES = ["=1+1", "-a|b", "@x", " +1", "'quoted", r"$\oops$"]
SHORT = {"episodes": 1, "max_steps": 1, "num_workers": 0, "progress": False}


@pytest.mark.parametrize(
    ("name", "cell"),
    [("a|b", r"a\|b"), (r"a\|b", r"a\\\|b"), ("$a$", r"\$a$"), ("a\nb", "a b"), ("1e3", "1e3")],
)
def test_a_markdown_cell_shows_its_name(name, cell):
    header, _, row = markdown([name, "n"], [[name, 1]]).splitlines()
    assert header.startswith(f"| {cell} ") and row.startswith(f"| {cell} ")


def read_back(path, column):
    cells = [row[column] for row in csv.DictReader(path.read_text().splitlines())]
    assert not any(cell.strip().startswith(tuple("=+-@")) for cell in cells)
    return [cell.removeprefix("'") for cell in cells]


def test_evaluate_writes_its_names_as_text(tmp_path):
    games = [{"name": name, "substrate": CRAMPED} for name in NAMES]
    result = evaluate({"=a": "random"}, games, **SHORT)
    result.to_json(tmp_path / "a.json")
    pd.testing.assert_frame_equal(
        Evaluation.from_json(tmp_path / "a.json").episodes, result.episodes
    )
    result.episodes["focal_per_capita_return"] = -1.5
    result.to_csv(tmp_path / "a.csv")
    assert read_back(tmp_path / "a.csv", "scenario") == NAMES
    assert json.loads(read_back(tmp_path / "a.csv", "focal_player_names")[0]) == ["=a", "=a"]
    assert set(pd.read_csv(tmp_path / "a.csv")["focal_per_capita_return"]) == {-1.5}
    labels = result.plot(tmp_path / "a.png").axes[0].get_yticklabels()
    assert [(each.get_text(), each.get_parse_math()) for each in labels] == [
        (n, False) for n in NAMES
    ]


def test_cross_play_writes_its_names_as_text(tmp_path):
    result = cross_play(
        dict.fromkeys(NAMES, "random"), CRAMPED, partners={NAMES[-1]: "random"}, **SHORT
    )
    result.to_csv(tmp_path / "a.csv")
    assert read_back(tmp_path / "a.csv", "policy") == NAMES
    axes = result.plot(tmp_path / "a.png").axes[0]
    assert not any(t.get_parse_math() for t in (*axes.get_xticklabels(), *axes.get_yticklabels()))
