import json
import math
import pickle
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch
from paths import FIXTURES
from PIL import Image
from scenario_policies import ACTION, CRAMPED, SCENARIO, by_picture, constant, global_draws
from tensordict.nn import TensorDictModule

from torchrl_envs_ext import (
    Evaluation,
    MeltingpotEnv,
    MeltingpotScenarioEnv,
    PlayerPolicy,
    evaluate,
    load_policy,
)
from torchrl_envs_ext.cli.main import main
from torchrl_envs_ext.evaluation import episode_runner
from torchrl_envs_ext.evaluation.baselines import read_ranges
from torchrl_envs_ext.meltingpot.bots import base, models
from torchrl_envs_ext.meltingpot.native.substrate import NativeSubstrates

CHECKPOINT = str(FIXTURES / "policy_v1.pt")
QUIET = {"num_workers": 0, "progress": False}
RETURN = "focal_per_capita_return"
MATRIX = "prisoners_dilemma_in_the_matrix__repeated"
ROLES = "bach_or_stravinsky_in_the_matrix__repeated"


def test_a_row_is_the_whole_episode_of_an_env_with_its_seed(closing):
    background = {"a": "random", "b": "random"}
    table = evaluate(
        by_picture(), "coins_0", episodes=2, seed=4, background=background, **QUIET
    ).episodes
    assert table["steps"].min() >= 300 and table["steps"].nunique() == 2
    row = table.loc[table["steps"].idxmin()]
    env = closing(MeltingpotScenarioEnv("coins_0", background=background, seed=int(row["seed"])))
    data, memory, total = env.reset(), None, 0.0
    while not data["done"]:
        action, memory = by_picture().module(data["agents", "observation", "RGB"], memory)
        data = env.step(data.set(ACTION, action))["next"]
        total += data["agents", "reward"].item()
    assert (row["steps"], row[RETURN]) == (env.num_cycles, total)
    assert row["background_player_names"] == env.background_names()
    assert [row["background_per_capita_return"]] == env.background_returns()
    assert total != row["background_per_capita_return"]


def test_results_depend_on_neither_workers_nor_other_scenarios(capsys):
    name = "collaborative_cooking__figure_eight_2"
    shared = {"episodes": 3, "seed": 5, "max_steps": 250}
    population = {"a": "random", "b": "noop_bot"}
    children = set(psutil.Process().children())
    both = evaluate(population, [name, "coins"], num_workers=2, **shared).episodes
    assert "6/6" in capsys.readouterr().err
    assert set(psutil.Process().children()) <= children
    alone = evaluate(population, "coins", **shared, **QUIET).episodes
    pd.testing.assert_frame_equal(both[3:].reset_index(drop=True), alone)
    assert alone[RETURN].any() and alone["background_per_capita_return"].isna().all()
    assert alone[RETURN].tolist() == [sum(r) / 2 for r in alone["focal_player_returns"]]
    draws = both["focal_player_names"][:3].map(tuple)
    assert draws.nunique() > 1 and any(set(names) == {"a", "b"} for names in draws)


@pytest.mark.sweep
def test_torch_policies_give_the_same_results_in_workers(closing):
    env = closing(MeltingpotScenarioEnv("coins_0", background="random", observations="tiles"))
    population = [PlayerPolicy(env), global_draws, by_picture()]
    first, second = (
        evaluate(population, "coins", episodes=6, max_steps=300, num_workers=n).episodes
        for n in (0, 2)
    )
    pd.testing.assert_frame_equal(first, second)
    assert first[RETURN].any()


def test_roles_restrict_the_draw():
    roles = {"bach_fan": ["a"], "stravinsky_fan": ["b"]}
    population = {"a": constant(0), "b": constant(1)}
    result = evaluate(population, ROLES, episodes=3, max_steps=1, names_by_role=roles, **QUIET)
    assert result.episodes["focal_player_names"].tolist() == [["a", "b"]] * 3


def test_a_role_counts_as_used_if_a_focal_player_of_any_scenario_has_it():
    roles = dict.fromkeys(["default", "bach_fan", "stravinsky_fan"], ("random",))
    shared = {"episodes": 1, "max_steps": 1, "names_by_role": roles, **QUIET}
    assert len(evaluate("random", [ROLES, CRAMPED], **shared).episodes) == 2
    with pytest.warns(RuntimeWarning, match=r"role 'default'.*roles are bach_fan, stravinsky_fan"):
        evaluate("random", ROLES, **shared)


@pytest.mark.oldest
@pytest.mark.parametrize("observations", ["rgb", "tiles"])
def test_results_depend_on_neither_the_batch_nor_the_engine(closing, monkeypatch, observations):
    torch.manual_seed(0)
    shared = {"scenarios": "commons_harvest__open", "max_steps": 40, **QUIET}
    policy = PlayerPolicy(closing(MeltingpotEnv(shared["scenarios"], observations=observations)))
    policy.network.head[-1].weight.data *= 100
    together = evaluate(policy, episodes=5, **shared).episodes
    assert together["focal_player_returns"].map(tuple).nunique() == 5
    on_lua = evaluate(policy, episodes=1, engine="lua", **shared).episodes
    pd.testing.assert_frame_equal(on_lua, together[:1])
    monkeypatch.setitem(episode_runner._MOST_ROWS, "native", 2)
    pd.testing.assert_frame_equal(evaluate(policy, episodes=5, **shared).episodes, together)


@pytest.mark.oldest
def test_policies_sample_unless_deterministic():
    def policy(data, net=load_policy(CHECKPOINT)):  # noqa: B008
        chosen = net(data)["agents"]
        assert torch.equal(chosen["action"], chosen["logits"].argmax(-1)), "sampled"

    shared = {"episodes": 1, "max_steps": 9, "observations": "tiles", **QUIET}
    assert evaluate(policy, SCENARIO, deterministic=True, **shared).episodes["steps"][0] == 9
    with pytest.raises(AssertionError, match="sampled") as raised:
        evaluate(policy, SCENARIO, **shared)
    assert f"{SCENARIO} with seed 0" in raised.value.__notes__[-1]


def test_only_what_a_policy_reads_is_drawn(monkeypatch):
    asked, read = [], NativeSubstrates.read
    monkeypatch.setattr(
        NativeSubstrates, "read", lambda *a: asked.append([a[3][p] for p in a[2]]) or read(*a)
    )
    monkeypatch.setattr(NativeSubstrates, "draw", None)
    evaluate(by_picture(), SCENARIO, episodes=1, max_steps=3, **QUIET)
    assert asked == [["1.REWARD", "2.REWARD"], *[["1.RGB"]] * 3]


def test_focal_policies_see_only_what_is_permitted():
    def policy(data):
        seen = data["agents", "observation"]
        assert set(seen.keys()) == {"RGB", "INVENTORY", "READY_TO_SHOOT", "COLLECTIVE_REWARD"}
        assert (seen["READY_TO_SHOOT"].shape, seen["INVENTORY"].dtype) == ((2, 1), torch.float32)
        return constant(0)(data)

    shared = {"episodes": 1, "max_steps": 2, **QUIET}
    evaluate(policy, MATRIX, float_dtype=torch.float32, **shared)
    key = ("agents", "observation", "INTERACTION_INVENTORIES")
    with pytest.raises(ValueError, match="permitted_only=True"):
        evaluate(TensorDictModule(lambda x: x, [key], [ACTION]), MATRIX, **shared)


def test_a_workers_error_keeps_its_type_and_ends_the_others():
    class Broken(base.NoopBot):
        def join(self, observations):
            raise KeyError("broken")

    children = set(psutil.Process().children())
    with pytest.raises(KeyError, match="broken"):
        evaluate(Broken(), SCENARIO, episodes=999, num_workers=2, progress=False)
    assert set(psutil.Process().children()) <= children


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"scenarios": "coin_0"}, "Did you mean"),
        ({"scenarios": []}, "is empty"),
        ({"scenarios": 3}, "Unknown scenario or substrate"),
        ({"policy": Path(CHECKPOINT)}, "load_policy"),
        ({"policy": CHECKPOINT}, "load_policy"),
        (
            {"names_by_role": {"default": ["random"], "defualt": ["random"]}},
            "Unknown role 'defualt'. Did you mean 'default'",
        ),
        ({"episodes": 0}, "episodes"),
        ({"seed": -1}, "seed"),
        ({"num_workers": -1}, "num_workers"),
        ({"observations": "pixels"}, "observations"),
        ({"baselines": "x.feather", "max_steps": 5}, "whole episodes"),
        ({"baselines": CHECKPOINT}, "not a table with the columns"),
    ],
)
def test_bad_arguments(kwargs, message):
    with pytest.raises((ValueError, TypeError), match=message):
        evaluate(**{"policy": "random", "scenarios": SCENARIO, **QUIET, **kwargs})


def results(returns, ranges=None):
    (template, *_) = json.loads((FIXTURES / "evaluation_v1.json").read_text())["episodes"]
    rows = [
        template | {"scenario": name, "substrate": name[0], "episode": i, RETURN: value}
        for name, values in returns.items()
        for i, value in enumerate(values)
    ]
    return Evaluation(rows, {"seed": 0}, ranges)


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


def baselines(path, scenario):
    runs = [("acb", 2), ("acb", 5), ("random", -4), ("exploiter_acb", 12), ("exploiter_acb", 1)]
    runs += [("exploiter_vmpo", -50), ("exploiter_vmpo", 11)]
    rows = [(scenario, "s", mapla, i, float(value)) for i, (mapla, value) in enumerate(runs)]
    rows += [("flat", "s", "acb", 0, 99.0)]
    table = pd.DataFrame(rows, columns=["scenario", "substrate", "mapla", "training_run", RETURN])
    (table.to_csv if path.suffix == ".csv" else table.to_feather)(path)
    return path


@pytest.mark.parametrize("suffix", [".feather", ".csv"])
def test_ranges_span_the_runs_with_the_best_exploiter_only(tmp_path, suffix):
    with pytest.warns(UserWarning, match="flat, absent: they get no score"):
        ranges = read_ranges(baselines(tmp_path / f"a{suffix}", "x"), ["x", "flat", "absent"])
    assert ranges == {"x": [-4, 12]}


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


def test_opens_version_1_and_no_other(tmp_path):
    content = json.loads((FIXTURES / "evaluation_v1.json").read_text())
    summary = Evaluation.from_json(FIXTURES / "evaluation_v1.json").summary()
    assert summary[RETURN].tolist() == [row[RETURN] for row in content["summary"]]
    for change, message in (({"version": 2}, "version 2"), ({"episodes": []}, "damaged")):
        (tmp_path / "a.json").write_text(json.dumps(content | change))
        with pytest.raises(ValueError, match=message):
            Evaluation.from_json(tmp_path / "a.json")


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(models, "locate", lambda bot: None)

    def run(*words, status=0):
        assert main(["evaluate", *words, "--episodes=1", "--num-workers=0"]) == status
        return capsys.readouterr()

    return run


def test_command_plays_the_checkpoints_own_substrate(command):
    out, err = command(
        CHECKPOINT, "--max-steps=5", "--csv=o/a.csv", "--json=a.json", "--plot=a.png"
    )
    assert f"Not evaluated: {CRAMPED}_0, {CRAMPED}_1" in err and "fetch --bots" in err
    assert pd.read_csv("o/a.csv")["scenario"].tolist() == [CRAMPED, SCENARIO]
    assert Evaluation.from_json("a.json").episodes["focal_player_names"][1] == [CHECKPOINT]
    assert f"| {SCENARIO} |" in out
    with Image.open("a.png") as picture:
        assert len(picture.getcolors(10**6)) > 10


def test_command_takes_patterns_roles_and_a_background(command):
    words = f"random noop_bot --scenarios {CRAMPED}_[01] --role default noop_bot --max-steps=2"
    command(*words.split(), "--json=a.json", "--background", CHECKPOINT)
    table = Evaluation.from_json("a.json").episodes
    assert table["scenario"].tolist() == [f"{CRAMPED}_0", f"{CRAMPED}_1"]
    assert table["focal_player_names"].tolist() == [["noop_bot"]] * 2
    assert table["background_player_names"].tolist() == [[CHECKPOINT]] * 2


def test_command_leaves_the_other_roles_open_to_all(command):
    words = f"random noop_bot --scenarios {ROLES} --role bach_fan noop_bot --max-steps=1"
    command(*words.split(), "--json=a.json", "--seed=1")  # It would draw "random" for both.
    names = Evaluation.from_json("a.json").episodes["focal_player_names"]
    assert names.tolist() == [["noop_bot", "random"]]


def test_command_gives_scores(command, tmp_path):
    path = baselines(tmp_path / "results.feather", SCENARIO)
    out, _ = command("noop_bot", "--scenarios", SCENARIO, f"--baselines={path}")
    assert out.splitlines()[-1].replace(" ", "") == "|all|1|0.250|-|-|"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.pt", "absent.pt"),
        ("random", "Pass --scenarios"),
        ("random --scenarios coins_0", "torchrl-envs fetch --bots"),
        ("random --scenarios con_*", "Unknown scenario"),
        ("random --scenarios coins --plot a.gif", ".png"),
        ("random --scenarios coins --csv .", "Cannot write"),
        ("random --scenarios coins --role default other.pt", "Unknown policy"),
        ("random --scenarios coins --role chef random", "Unknown role"),
    ],
)
def test_command_refuses_before_it_plays(command, words, message):
    _, err = command(*words.split(), status=2)
    assert message in err and "Evaluating" not in err
