import shlex
import shutil
import signal

import pandas
import pytest
from paths import FIXTURES

import torchrl_envs_ext
from torchrl_envs_ext import load_policy
from torchrl_envs_ext.training.tables import RunTables

HARVEST = "commons_harvest__open"
TWO_ROLES = "bach_or_stravinsky_in_the_matrix__repeated"
CELLS = "WWWWWWWWWW\r\nWQAAWWWQAW\r\nWWWWWWWWWW\r\nWWWWPWWWWW\r\n"
SMALL = ["--num-envs", "4", "--steps", "6", "--hidden", "8", "--video-steps", "0"]
SHORT = ["--episodes", "2", "--max-steps", "12", "--num-workers", "0"]


@pytest.fixture
def game(tmp_path, monkeypatch, no_plots):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "map.txt").write_bytes(CELLS.encode("utf-8-sig"))
    return ["--map", "map.txt", "-o", "num_players=2"]


def test_train_resume_and_evaluate(run, game, tmp_path):
    settings = [
        "--frames",
        "48",
        "--seed",
        "2",
        "--lstm",
        "--lr",
        "0.01",
        "--shaping",
        "svo",
        "angle=30",
        "-o",
        "max_steps=9",
    ]
    out, _ = run("train", HARVEST, "--out", "my run", "--logger", "csv", *game, *settings, *SMALL)
    assert "48 frames" in out and "collective_return" in out and "'my run/checkpoint.pt'" in out
    recipe = load_policy("my run/checkpoint.pt").training_state["recipe"]
    assert [recipe[name] for name in ("seed", "lstm", "lr", "num_players")] == [2, True, 0.01, 2]
    assert (
        recipe["shaping"]["angle"] == 30
        and (tmp_path / "my run/logs/my run/scalars/entropy.csv").exists()
    )
    assert "72 frames" in run("train", "--out", "my run", "--resume", "--frames", 72, *SMALL)[0]
    assert HARVEST in run("evaluate", "my run/checkpoint.pt", *game, *SHORT)[0]


@pytest.mark.parametrize("folder", ["-it's $HOME", "scripted:run"])
def test_the_printed_commands_do_what_they_say(run, game, monkeypatch, folder):
    calls, train, add = [], torchrl_envs_ext.train, RunTables.add
    monkeypatch.setattr(
        torchrl_envs_ext,
        "train",
        lambda *a, **options: calls.append(options) or train(*a, **options),
    )
    monkeypatch.setattr(
        RunTables, "add", lambda *given: add(*given) or signal.raise_signal(signal.SIGINT)
    )
    flags = "--frames 48 --threads 2 --save-every 5 --engine native --logger csv -o num_workers=0"
    apples = ["-o", "component_overrides={'Edible': {'rewardForEating': 1000}}"]
    _, err = run(
        "train", HARVEST, f"--out={folder}", *flags.split(), *apples, *game, *SMALL, status=130
    )
    monkeypatch.setattr(RunTables, "add", add)
    out, _ = run(*shlex.split(err.partition("saved, at 24 frames. To go on: torchrl-envs")[2]))
    for name in "threads", "save_every", "engine", "num_workers", "video_steps":
        assert calls[1][name] == calls[0][name]
    logged = pandas.read_csv(f"{folder}/logs/{folder}/scalars/entropy.csv", header=None)
    assert logged[0].tolist() == [24, 48]
    run(*shlex.split(out.partition("Next: torchrl-envs")[2]), *SHORT, "--csv", "out.csv")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--shaping kind", "Valid: inequity, shared, svo"),
        ("--shaping shared 0.5", "write KEY=VALUE"),
        ("--shaping shared shar=1", "Did you mean 'share'"),
        ("-o seed=1", "-o is for the game"),
        ("-o ascii_map=W", "ascii_map is given twice"),
        ("--minutes 0", "above 0"),
        ("--minutes 1 --frames 1", "not allowed with"),
        ("--map missing.txt", "missing.txt"),
        ("--map wide.txt", "not text in UTF-8"),
        ("--logger csv --gamma 3", "gamma must be"),
    ],
)
def test_train_refuses(run, game, tmp_path, flags, words):
    (tmp_path / "wide.txt").write_text(CELLS, "utf-16")
    assert words in run("train", HARVEST, "--out", "run", *game, *flags.split(), status=2)[1]
    assert not (tmp_path / "run").exists()


def test_evaluate_keeps_a_populations_members_to_their_roles(run, game):
    shutil.copy(FIXTURES / "training_v1.pt", "both.pt")
    flags = ["--scenarios", TWO_ROLES, "--csv", "out.csv", *SHORT]
    for extra, first in (
        ([], "both.pt/bach_fan"),
        (["random", "--role", "bach_fan", "random"], "random"),
    ):
        run("evaluate", "both.pt", *extra, "--role", "stravinsky_fan", "both.pt", *flags)
        assert set(pandas.read_csv("out.csv")["focal_player_names"]) == {
            f'["{first}", "both.pt/stravinsky_fan"]'
        }


def test_evaluate_takes_focal_places(run, game):
    flags = ["--scenarios", HARVEST, "-o", "is_focal=[True,False]", "--csv", "out.csv", *SHORT]
    run("evaluate", "noop_bot", "--background", "scripted:greedy", *game, *flags)
    table = pandas.read_csv("out.csv")
    assert table["focal_per_capita_return"].max() == 0 < table["background_per_capita_return"].min()


def test_cross_play(run, game, tmp_path):
    flags = ["--partners", "scripted:greedy", "--plot", "out.svg", "--csv", "out.csv", *SHORT]
    out, _ = run("cross-play", HARVEST, "noop_bot", "scripted:greedy", *game, *flags)
    rows = [[cell.strip() for cell in line.split("|")[1:4]] for line in out.splitlines()[2:]]
    assert rows[0] == ["noop_bot", "scripted:greedy", "0.000"] and float(rows[1][2]) >= 1
    assert len(pandas.read_csv("out.csv")) == 4 and (tmp_path / "out.svg").exists()
    assert (
        "named twice"
        in run("cross-play", HARVEST, "random", *game, "--csv", "map.txt", status=2)[1]
    )
    assert (
        "Unknown -o argument" in run("cross-play", HARVEST, "random", "-o", "seed=1", status=2)[1]
    )


def test_schelling(run, game, tmp_path):
    sides = ["--cooperators", "noop_bot", "--defectors", "scripted:greedy", "--plot", "out.png"]
    out, _ = run("schelling", HARVEST, *sides, *game, *SHORT)
    assert "other_cooperators" in out and "greed" in out and "show no social dilemma" in out
    assert (tmp_path / "out.png").exists()
