"""`torchrl-envs describe`, and `play` on SDL's driver without a screen."""

import json

import numpy as np
import pygame
import pytest
import torch

from torchrl_envs_ext import (
    MeltingpotEnv,
    PlayerNetwork,
    PlayerPolicy,
    PlayerPopulation,
    save_policy,
)
from torchrl_envs_ext.cli._console import key_bindings
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint

HARVEST = "commons_harvest__open"
GAME = {"ascii_map": "WAWPWAW\nAQAWAQA\nWAWWWAW", "num_players": 2}
OPTIONS = [word for key, value in GAME.items() for word in ("-o", f"{key}={value!r}")]
PLAY = "play", HARVEST, *OPTIONS, "--seed", 0, "--fps", 1000


def test_describe_lists_values_defaults_and_the_legend(run):
    rows = [
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in run("describe", HARVEST)[0].splitlines()
    ]
    assert ["Edible", "rewardForEating", "1.0", "apple"] in rows and ["'W'", "wall"] in rows
    assert ["Zapper", "removeHitPlayer", "true (default)"] in [r[:3] for r in rows]
    assert not any(row[:1] == ["Appearance"] for row in rows)


def test_describe_lists_only_a_components_own_arguments(run):
    rows = json.loads(run("describe", "daycare", "--json")[0])["arguments"]
    owners = {row["component"] for row in rows if row["argument"] == "graspSuccessProbability"}
    assert owners == {"PlayerGrasp"}


def test_all_that_describe_lists_can_be_overridden(run):
    facts = json.loads(run("describe", "clean_up_0", "--json", "--all")[0])
    changes = {}
    for each in facts["arguments"]:
        changes.setdefault(each["component"], {})[each["argument"]] = "changed"
    assert {"Appearance", "Cleaner", "DirtSpawner"} < changes.keys()
    game = Blueprint("clean_up", ascii_map=facts["ascii_map"], component_overrides=changes)
    assert game.settings(0).text.count("changed") > len(facts["arguments"])
    assert "no Melting Pot game" in run("describe", "crafter", status=2)[1]


def test_every_action_of_every_substrate_has_its_own_key():
    for name in catalogue.substrates():
        actions = catalogue.describe(name)["actions"]
        bindings = key_bindings(actions)
        keys = [key for each in bindings.values() for key in each]
        assert len(set(keys)) == len(keys)
        assert [actions[i] for i in range(len(actions)) if i not in bindings] == ["NOOP"]


@pytest.fixture
def typing(monkeypatch):
    """Presses ("+w") and releases ("-w") keys, a string for each frame. Returns the screens."""

    def start(*frames):
        script, screens, flip = iter([*frames, "+escape"]), [], pygame.display.flip

        def flip_and_type():
            flip()
            screens.append(pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1))
            for word in next(script).split():
                if word == "^C":
                    raise KeyboardInterrupt
                kind = pygame.KEYDOWN if word[0] == "+" else pygame.KEYUP
                pygame.event.post(pygame.event.Event(kind, key=pygame.key.key_code(word[1:])))

        monkeypatch.setattr(pygame.display, "flip", flip_and_type)
        return screens

    return start


def recorded_actions(path):
    return torch.load(path)["actions"].view(torch.int64).reshape(-1, 2).tolist()


def test_keys_move_the_chosen_player_and_replay_reads_the_recording(run, typing, tmp_path):
    screens = typing("+w -w", "", "+left", "", "-left +tab +up -up", "+space -space", "^C")
    out, _ = run(*PLAY, "--record", tmp_path / "game.pt")
    assert "w / up: FORWARD" in out and "space: FIRE_ZAP" in out and "returns: 1 1" in out
    assert recorded_actions(tmp_path / "game.pt") == [
        [1, 0],
        [0, 0],
        [5, 0],
        [5, 0],
        [0, 1],
        [0, 7],
    ]
    assert "returns: 1 1" in run("replay", tmp_path / "game.pt")[0]
    world = MeltingpotEnv(HARVEST, seed=0, **GAME).reset()["RGB"].numpy()
    assert np.array_equal(screens[0][12::12, 12::12][:24, :56], world)


def test_checkpoints_move_the_others_until_the_episode_ends(run, typing, tmp_path):
    paths = []
    for observations, action in ("tiles", 5), ("rgb", 6):
        policy = PlayerPolicy(MeltingpotEnv(HARVEST, observations=observations, **GAME))
        policy.network.head[-1].bias.data[action] = 50
        paths.append(tmp_path / observations)
        save_policy(paths[-1], policy)
    typing("", "+tab", "", "")
    variants = "-o", "variants=[{}, {}]", "-o", "max_steps=3"
    run(*PLAY, *variants, "--others", *paths, "--record", tmp_path / "game.pt")
    assert recorded_actions(tmp_path / "game.pt") == [[0, 6], [5, 0], [5, 0]]
    assert "the whole episode" in run("replay", tmp_path / "game.pt")[0]
    assert "rgb cannot play this game" in run("play", "coins", "--others", paths[1], status=2)[1]
    assert "would overwrite" in run(*PLAY, "--others", *paths, "--record", paths[0], status=2)[1]


def test_the_others_may_be_pretrained(run, typing, tmp_path):
    game = "collaborative_cooking__cramped"
    typing(*[""] * 20)
    words = "--others", f"pretrained:{game}", "-o", "max_steps=20", "--seed", 0
    run("play", game, *words, "--record", tmp_path / "game.pt")
    own, other = zip(*recorded_actions(tmp_path / "game.pt"), strict=True)
    assert set(own) == {0} and len(set(other)) > 2


def test_others_may_remember_see_little_or_be_a_population(run, typing, tmp_path, monkeypatch):
    env, memories = MeltingpotEnv(HARVEST, downsample=8, **GAME), []
    members = {name: PlayerPolicy(env, memory=True) for name in "ab"}
    for action, member in enumerate(members.values(), 5):
        member.network.head[-1].bias.data[action] = 50
    save_policy(tmp_path / "both.pt", PlayerPopulation(members, env.roles))
    real = PlayerNetwork._remember
    monkeypatch.setattr(
        PlayerNetwork, "_remember", lambda *given: memories.append(given[2].any()) or real(*given)
    )
    typing("", "+tab", "")
    run(
        *PLAY,
        "-o",
        "max_steps=2",
        "--others",
        tmp_path / "both.pt",
        "--record",
        tmp_path / "game.pt",
    )
    assert recorded_actions(tmp_path / "game.pt") == [[0, 6], [5, 0]]
    assert memories == [False] * 4 + [True] * 2


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--player", 2], "--player must be at most 1"),
        (["--record", "."], "Cannot write the recording"),
        (["--others", *["random"] * 3], "more than the 2 players"),
        (["-o", "num_envs=2"], "Leave out num_envs"),
    ],
)
def test_refusals(run, flags, words):
    assert words in run(*PLAY, *flags, status=2)[1]


def test_without_a_display_play_says_what_to_do(run, monkeypatch):
    pygame.display.quit()
    monkeypatch.setenv("SDL_VIDEODRIVER", "none")
    assert "No window could be opened" in run(*PLAY, status=2)[1]
