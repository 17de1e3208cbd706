"""`Evaluation`: its tables and its files."""

import json
import math
import pickle

import pandas as pd
import pytest
from paths import FIXTURES
from scenario_policies import SCENARIO

from torchrl_envs_ext import Evaluation

RETURN = "focal_per_capita_return"


def results(returns, ranges=None, published=None):
    (template, *_) = json.loads((FIXTURES / "evaluation_v1.json").read_text())["episodes"]
    rows = [
        template
        | {"scenario": name, "substrate": name[0], "episode": i}
        | {RETURN: value, "focal_player_returns": [value] * 2}
        for name, values in returns.items()
        for i, value in enumerate(values)
    ]
    return Evaluation(rows, {"seed": 0}, ranges, published)


def test_summary_has_students_intervals():
    result = results({"b_0": [1.0, 2.0, 6.0], "a_0": [4.0]})
    summary = result.summary()
    assert summary["episodes"].to_dict() == {"b_0": 3, "a_0": 1}
    reach = 4.302653 * math.sqrt(7 / 3)  # From a table of t: two degrees of freedom.
    assert summary.loc["b_0", [RETURN, "ci_low", "ci_high"]].tolist() == pytest.approx(
        [3, 3 - reach, 3 + reach]
    )
    assert result.summary(0.9)["ci_high"]["b_0"] == pytest.approx(3 + 2.919986 * math.sqrt(7 / 3))
    assert math.isnan(summary["ci_low"]["a_0"])
    with pytest.raises(ValueError, match="confidence"):
        result.summary(95)
    with pytest.raises(ValueError, match="baselines"):
        result.scores()


def test_scores_weigh_scenarios_then_substrates_equally():
    returns = {"a_0": [0.0, 10.0], "a_1": [20.0, 10.0], "b_0": [-2.0, 0.0], "b_1": [7.0, 7.0]}
    returns["a"] = [99.0, 99.0]
    result = results(returns, {"a_0": [0, 10], "a_1": [0, 10], "b_0": [0, 4], "a": [0, 1]})
    assert result.summary()["normalized_score"].dropna().to_dict() == {
        "a_0": 0.5,
        "a_1": 1.5,
        "b_0": -0.25,
        "a": 99,
    }
    scores = result.scores()
    assert scores["normalized_score"].to_dict() == {"a": 1.0, "b": -0.25, "all": 0.375}
    assert scores["scenarios"].to_dict() == {"a": 2, "b": 1, "all": 3}
    assert results(returns, {}).scores()["scenarios"].to_dict() == {"all": 0}


def test_files(tmp_path):
    result = results({"a_0": [1.0, 2.5], "b_0": [4.0]}, {"a_0": [0, 10]})
    result.to_json(tmp_path / "new/a.json")
    for copy in (Evaluation.from_json(tmp_path / "new/a.json"), pickle.loads(pickle.dumps(result))):
        pd.testing.assert_frame_equal(copy.episodes, result.episodes)
    assert "NaN" not in (tmp_path / "new/a.json").read_text()
    result.to_csv(tmp_path / "a.csv")
    table = pd.read_csv(tmp_path / "a.csv", converters={"focal_player_names": json.loads})
    assert (
        table[RETURN].tolist() == [1, 2.5, 4] and table["focal_player_names"][0] == ["random"] * 2
    )
    returns, scores = result.plot().axes
    assert [label.get_text() for label in returns.get_yticklabels()] == ["a_0", "b_0"]
    assert returns.lines[0].get_xydata().tolist() == [[1, 0], [2.5, 0], [4, 1]]
    assert scores.lines[0].get_xdata()[1] == 0.25


@pytest.mark.parametrize("far", [1.5, 135.0, -40.0])
def test_a_far_score_is_shown_and_leaves_room_for_the_others(far):
    result = results({"a_0": [0.0, 0.0], "b_0": [far, far]}, {"a_0": [0, 1], "b_0": [0, 1]})
    axes = result.plot().axes[1]
    zero, one, last = (axes.transScale + axes.transLimits).transform([[0, 0], [1, 0], [far, 0]])
    assert one[0] - zero[0] > 0.35 and 0 < last[0] < 1
    assert ("logarithmic" in axes.get_xlabel()) == (abs(far) > 2)


def test_published_agents_are_scored_on_the_same_scenarios():
    returns = {"a_0": [5.0], "a_1": [20.0], "b_0": [1.0], "b_1": [7.0], "a": [9.0]}
    ranges = {"a_0": [0, 10], "a_1": [0, 10], "b_0": [0, 4], "a": [0, 1]}
    published = {"a_0": {"x": 2, "y": 4}, "a_1": {"x": 8}, "b_0": {"x": 4, "y": 3}, "a": {"z": 1}}
    result = results(returns, ranges, published)
    assert result.comparison("scenario").fillna(-1).to_dict("index") == {
        "a_0": {"evaluated": 0.5, "x": 0.2, "y": 0.4},
        "a_1": {"evaluated": 2, "x": 0.8, "y": -1},
        "b_0": {"evaluated": 0.25, "x": 1, "y": 0.75},
    }
    table = result.comparison()
    assert table["evaluated"].to_dict() == result.scores()["normalized_score"].to_dict()
    assert table.fillna(-1)[["x", "y"]].to_numpy().tolist() == [[0.5, -1], [1, 0.75], [0.75, -1]]
    assert results(returns, {}, {}).comparison().isna().all(axis=None)
    with pytest.raises(ValueError, match="baselines"):
        results(returns).comparison()


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_opens_whole_and_is_saved_as_the_newest(version, tmp_path):
    path = FIXTURES / f"evaluation_v{version}.json"
    Evaluation.from_json(path).to_json(tmp_path / "a.json")
    old, new = (json.loads(each.read_text()) for each in (path, tmp_path / "a.json"))
    assert (old.pop("version"), new["version"]) == (version, 2)
    assert new["summary"] == [pytest.approx(row) for row in old.pop("summary")]
    assert {name: new[name] for name in old} == old
    result = Evaluation.from_json(tmp_path / "a.json")
    if version == 1:
        with pytest.raises(ValueError, match="saved without measures"):
            result.measures()
    else:
        assert result.events()["focal_per_capita"].any() and "acb" in result.comparison()
        result.to_csv(tmp_path / "a.csv")
        events = pd.read_csv(tmp_path / "a.csv")["focal_events"].map(json.loads)
        assert events.tolist() == [row["focal_events"] for row in old["episodes"]]


GONE = object()


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["version"], 3, "version 3"),
        (["settings"], GONE, "settings is missing"),
        (["episodes"], [], r"episodes is \[\]"),
        (["episodes", 1], GONE, "has 1 episodes of .*, and its summary 2"),
        (["episodes", 1, "episode"], 0, "comes a second time"),
        (["episodes", 1, "steps"], GONE, "entry 2 of its episodes, steps is missing"),
        (["episodes", 0, "steps"], -5, "steps is -5"),
        (["episodes", 0, "seed"], 0.5, "seed is 0.5"),
        (["episodes", 0, "scenario"], None, "scenario is None"),
        *((["episodes", 0, RETURN], v, f"{RETURN} is") for v in (None, "1", math.inf)),
        (["episodes", 0, RETURN], 1e9, f"the mean {RETURN} of"),
        (["episodes", 0, "focal_player_returns"], [], "focal_player_returns is"),
        (["episodes", 0, "background_player_returns", 0], math.nan, "nan"),
        (["episodes", 0, "all_equality"], 1.5, "all_equality is 1.5"),
        (["episodes", 0, "all_collective_return"], 1e9, "all_collective_return is"),
        (["episodes", 0, "focal_peace"], None, "focal_peace is None"),
        (["episodes", 1, "focal_events"], {"zap": -1}, "focal_events is"),
        (["episodes", 1, "focal_events"], {}, "counts other events"),
        (["baseline_ranges", SCENARIO], [1, 1], "baseline_ranges is"),
        (["baseline_ranges", SCENARIO], [0, math.inf], "baseline_ranges is"),
        (["published_returns", SCENARIO], GONE, "published_returns is"),
        (["summary"], [], "summary lacks"),
    ],
)
def test_a_missing_or_impossible_value_is_refused(place, value, message, tmp_path):
    part = content = json.loads((FIXTURES / "evaluation_v2.json").read_text())
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = value
    if value is GONE:
        del part[place[-1]]
    (tmp_path / "a.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match=f"a.json .*{message}"):
        Evaluation.from_json(tmp_path / "a.json")
