import os

import pandas as pd
import pytest
from paths import FIXTURES
from PIL import Image
from scenario_policies import CRAMPED, SCENARIO

from torchrl_envs_ext import Evaluation
from torchrl_envs_ext.cli.main import main
from torchrl_envs_ext.meltingpot.bots import models
from torchrl_envs_ext.meltingpot.scenarios import catalogue

RETURN = "focal_per_capita_return"
CHECKPOINT = str(FIXTURES / "policy_v1.pt")
ROLES = "bach_or_stravinsky_in_the_matrix__repeated"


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
    runs = [f"{SCENARIO},{run}" for run in ("acb,2", "acb,6", "random,-4", "exploiter_acb,12")]
    (path := tmp_path / "results.csv").write_text("\n".join([f"scenario,mapla,{RETURN}", *runs]))
    out, _ = command("noop_bot", "--scenarios", SCENARIO, f"--baselines={path}")
    lines = out.replace(" ", "").splitlines()
    assert lines[-1] == "|all|1|0.250|-|-|"
    assert "|substrate|evaluated|acb|exploiter|random|" in lines
    assert "|all|0.250|0.500|1.000|0.000|" in lines


def test_command_gives_measures_and_a_video(command):
    words = f"random --scenarios {SCENARIO} -o max_steps=4 --measures all --video v.gif --scale 2"
    out, _ = command(*words.split(), "--downsample=8", "--json=a.json")
    assert "sustainability" in out and "receiver_accepted_item" in out
    settings = Evaluation.from_json("a.json").settings
    assert (settings["max_steps"], settings["downsample"]) == (4, 8) and "games" not in settings
    with Image.open("v.gif") as video:
        assert video.size == (144, 80)
    assert sorted(os.listdir()) == ["a.json", "v.gif"]


def test_command_lists_what_all_leaves_out(command, monkeypatch):
    monkeypatch.setattr(catalogue, "scenarios", lambda: ["coins_0", SCENARIO])
    out, err = command("random", "--scenarios", "all", "--max-steps=1")
    assert SCENARIO in out and "coins_0" not in out and "Not evaluated: coins_0. " in err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.pt", "absent.pt"),
        ("random", "Pass --scenarios"),
        ("random --scenarios coins_0", "torchrl-envs fetch --bots"),
        ("random --scenarios con_*", "Unknown scenario"),
        ("random --scenarios coins --plot a.gif", ".png"),
        ("random --scenarios coins -o max_steps=2 --max-steps 3", "given twice"),
        ("random --scenarios coins -o seed=2", "Use --seed"),
        ("random --scenarios coins --json a --progress-file a", "named twice"),
        ("random --scenarios coins --csv .", "Cannot write"),
        ("random --scenarios coins --role default other.pt", "Unknown policy"),
        ("random --scenarios coins --role chef random", "Unknown role"),
    ],
)
def test_command_refuses_before_it_plays(command, words, message):
    _, err = command(*words.split(), status=2)
    assert message in err and not os.listdir()
