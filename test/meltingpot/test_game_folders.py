"""`torchrl-envs new`, and a folder wherever a substrate's name is taken."""

import runpy
import shlex
from pathlib import Path

import pytest
import torch
from both_engines import compare
from collecting import assert_collects_alike
from torchrl.envs import check_env_specs

from torchrl_envs_ext import (
    MeltingpotEnv,
    MeltingpotScenarioEnv,
    cross_play,
    dm_env_substrate,
    evaluate,
    gymnasium_env,
    pettingzoo_env,
    train,
)
from torchrl_envs_ext.cli.main import main
from torchrl_envs_ext.testing import assert_same


@pytest.fixture(autouse=True)
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["new", "mine"]) == 0
    return Path("mine")


def replace(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def played(game="./mine", **options):
    torch.manual_seed(0)
    with MeltingpotEnv(game, seed=0, **options) as env:
        return env.rollout(80)


def test_the_new_game_plays_natively_and_passes_its_own_test(mine, capsys):
    assert main(["rollout", "./mine", "--steps", "20"]) == 0
    assert "engine: native" in capsys.readouterr().out
    tests = [f for name, f in runpy.run_path(str(mine / "test_game.py")).items() if "test_" in name]
    assert [test() for test in tests] == [None]
    assert main(["describe", "./mine"]) == 0 and "fresh_for" in capsys.readouterr().out


def test_nothing_is_overwritten_and_a_bare_name_gets_a_hint(mine, capsys):
    assert main(["new", "mine"]) == main(["rollout", "mine"]) == 2
    said = capsys.readouterr().err
    assert "no empty folder" in said and "write ./mine" in said
    with pytest.raises(FileNotFoundError, match="torchrl-envs new"):
        MeltingpotEnv("./other")


def test_tiles_collectors_and_snapshots(mine, closing):
    env = closing(MeltingpotEnv(mine, seed=0, observations="tiles", events=True))
    check_env_specs(env)
    tiles = played(observations="tiles")["agents", "observation", "TILES"]
    assert torch.equal(env.tile_renderer()(tiles), played()["agents", "observation", "RGB"])
    assert_collects_alike(lambda: MeltingpotEnv(mine, seed=0, num_envs=2, max_steps=9))
    shown, snapshot = env.observe(), env.snapshot()
    env.rollout(5)
    assert_same(env.restore(snapshot), shown)


def test_adapters_scenarios_and_evaluations(mine, closing):
    assert pettingzoo_env("./mine").reset(seed=0)[0]["player_1"]["RGB"].shape == (56, 56, 3)
    assert gymnasium_env("./mine").reset(seed=0)[0]["RGB"].shape == (56, 56, 3)
    assert len(dm_env_substrate("./mine").reset().observation) == 2
    assert (
        closing(
            MeltingpotScenarioEnv("./mine", is_focal=[True, False], background="random")
        ).n_agents
        == 1
    )
    briefly = {"episodes": 1, "progress": False}
    assert evaluate("random", mine, **briefly).episodes[["scenario", "steps"]].values.tolist() == [
        ["mine", 200]
    ]
    assert cross_play(["random", "noop_bot"], "./mine", **briefly) is not None


def test_trains_printed_command_plays_the_trained_game(capsys, no_plots):
    small = [
        "--num-envs",
        "2",
        "--steps",
        "4",
        "--hidden",
        "8",
        "--video-steps",
        "0",
        "-o",
        "num_players=3",
    ]
    assert main(["train", "./mine", "--out", "run", "--frames", "8", *small]) == 0
    command = shlex.split(capsys.readouterr().out.partition("Next: torchrl-envs")[2])
    assert main([*command, "--episodes", "1", "--max-steps", "3"]) == 0
    assert "with its roles. " in capsys.readouterr().err
    assert main(["train", "--out", "run", "--resume", "--frames", "16"]) == 2
    assert (
        main(
            ["train", "./mine", "--out", "run", "--resume", "--frames", "16", "--video-steps", "0"]
        )
        == 0
    )


def test_a_saved_episode_is_replayed_only_when_its_folder_is_named(mine, closing, capsys):
    env = closing(MeltingpotEnv(mine, seed=0))
    env.rollout(5)
    torch.save(env.state_dict(), "state.pt")
    assert main(["replay", "state.pt"]) == 2 and "--game" in capsys.readouterr().err
    assert main(["replay", "state.pt", "--game", "mine"]) == 0


@pytest.mark.sweep
def test_train_learns_it(no_plots):
    run = train("./mine", "run", frames=400_000, video_steps=0, progress=False)
    trained, random = (
        evaluate(p, "./mine", episodes=20, progress=False).summary() for p in (run.policy, "random")
    )
    assert trained["ci_low"].item() > random["ci_high"].item() + 10


def test_files_as_windows_saves_them_give_the_same_game(mine):
    before = played()
    for file in mine.iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert_same(played(), before)


def test_unseen_spaces_after_each_row_are_told(mine):
    (mine / "map.txt").write_text((mine / "map.txt").read_text().replace("\n", " \n"))
    with pytest.warns(UserWarning, match="Every row of the map ends in a space"):
        played()


def test_a_game_of_stock_components_plays_alike_on_the_lua(mine):
    (mine / "rules.cc").unlink()
    stock = """
        [kinds.berry.components]
        Edible = { liveState = "ripe", waitState = "gone", rewardForEating = 1.0 }
        FixedRateRegrow = { liveState = "ripe", waitState = "gone", regrowRate = 0.2 }
        [avatar.components.Zapper]
        cooldownTime = 2
        beamLength = 3
        beamRadius = 1
        framesTillRespawn = 5
        penaltyForBeingZapped = 0
        rewardForZapping = 0
    """
    text = (mine / "game.toml").read_text()
    (mine / "game.toml").write_text(text[: text.index("[kinds.berry.components")] + stock)
    seen = compare("./mine", 150)
    assert seen["edible_consumed"] and seen["zap"]


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("game.toml", "players = 2", "player = 2", "game.toml: .*Did you mean 'players'"),
        ("game.toml", "players = 2", 'players = "2"', "players of the file must be a whole number"),
        ("game.toml", "players = 2", "players = 5", "too few spawn points"),
        ("game.toml", "frames = 200", "frames 200", "game.toml: .*line 3"),
        ("game.toml", '"Ripe"', '"Rip"', "Did you mean 'Ripe'"),
        ("game.toml", '"background"', '"backdrop"', "layer of ground's state"),
        ("game.toml", '["wall"]', '["wal"]', "Did you mean 'wall'"),
        ("game.toml", "components.Berry", "components.Bery", "Did you mean 'Berry'"),
        ("game.toml", "harm =", "harms =", "harm"),
        ("map.txt", "W..B.W", "W..X.W", "map.txt: .*'X' at line 5, column 4"),
        ("sprites.toml", "#3070f0", "blue", r"sprites.toml: \[Self\] has the colour 'blue'"),
        ("sprites.toml", "aaabaaaa\nb", "aaabaaa\nb", r"\[Wall\] must be 8 lines of 8"),
        ("sprites.toml", "[Other]", "[Others]", r"need a sprite \[Other\]"),
        ("rules.cc", '= "Berry"', '= "Edible"', "Two components are named 'Edible'"),
    ],
)
def test_a_mistake_is_named(mine, file, old, new, words):
    replace(mine / file, old, new)
    with pytest.raises(ValueError, match=words):
        MeltingpotEnv(mine)
