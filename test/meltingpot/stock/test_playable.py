"""Any map in a game's legend, with any number of players, plays or is refused as it is built."""

import random
import re
import warnings

import both_engines
import pytest
import torch
from cases import pick

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint

HARVEST, CHEMISTRY = "commons_harvest__open", "chemistry__two_metabolic_cycles"
BOATS, FACTORY = "boat_race__eight_races", "factory_commons__either_or"
SUBSTRATES = pick(catalogue.substrates(), (HARVEST, BOATS, "daycare", "hidden_agenda"))
MOST = re.compile(r"The most of them that fit is (?:the first )?(\d+)\.")


def play(name, **game):
    """Plays 400 frames of 8 worlds, which is time for a vote and for a starved child's return."""
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        Blueprint(name, **game)
        batch = {"num_envs": 8, "num_workers": 0, "frame_skip": 4, "downsample": 8}
        env = MeltingpotEnv(name, seed=0, world_rgb=False, **batch, **game)
    with env:
        data = env.reset()
        for _ in range(100 if env.engine == "native" else 5):
            data = env.step_and_maybe_reset(env.rand_action(data))[1]
    return env.engine


def plays_or_names_the_fix(name, legend, roles, **game):
    """Returns the engine that played, or None if the game was refused."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            Blueprint(name, roles, **game)
    except ValueError as error:
        said = str(error)
    else:
        return play(name, roles=roles, **game)
    if most := MOST.search(said):
        count = int(most[1])
        assert count < len(roles)
        for more in count + 1, count + 2:
            with pytest.raises(ValueError, match=r"cannot be set up|too few spawn points"):
                Blueprint(name, roles[:more], **game)
        plays_or_names_the_fix(name, legend, roles[:count], **game)
    else:
        assert any(repr(character) in said for character in legend) or "made for" in said, said
    return None


def as_text(rows):
    return "\n".join(["", *("".join(row) for row in rows), ""])


@pytest.mark.parametrize("name", SUBSTRATES)
def test_every_character_of_the_legend_can_be_used(name):
    stock, rng = Blueprint(name), random.Random(name)
    rows = [list(row) for row in stock.settings(0).ascii_map.split("\n")]
    rows = [row + [" "] * (max(map(len, rows)) - len(row)) for row in rows]
    # New rows within the border. A boat's pieces cannot stand alone, and its map has them all.
    loose = [each for each in stock.map_legend if name != BOATS or each not in ";:pq"] * 2
    rng.shuffle(loose)
    width = len(rows[1]) - 2
    for start in range(0, len(loose), width):
        rows.insert(1, [rows[1][0], *(loose * width)[start : start + width], rows[1][-1]])
    assert set(stock.map_legend) <= set(as_text(rows))
    assert play(name, ascii_map=as_text(rows)) == "native"


def drawn_game(stock, rng):
    """Returns a small map of some of the legend's characters, and some of the roles."""
    legend = stock.map_legend
    kept = [each for each in legend if rng.random() < (0.9 if "spawn" in legend[each] else 0.7)]
    weights = [8 if "spawn" in legend[each] else rng.choice([1, 1, 8]) for each in kept]
    width, height = rng.randint(3, 12), rng.randint(3, 12)
    rows = [rng.choices([*kept, " "], [*weights, 1], k=width) for _ in range(height)]
    if rng.random() < 0.6:
        wall = next((each for each in legend if "wall" in legend[each]), " ")
        rows = [[wall, *row, wall] for row in ([wall] * width, *rows, [wall] * width)]
    if not as_text(rows).strip():
        return drawn_game(stock, rng)
    count = rng.choice([1, 2, 3, len(stock.roles), len(stock.roles), len(stock.roles) + 2])
    roles = list(stock.roles) if count == len(stock.roles) else rng.choices(stock.roles, k=count)
    return as_text(rows), roles


def check_drawn_games(name, seeds, frames_on_lua):
    stock, played = Blueprint(name), 0
    for seed in seeds:
        ascii_map, roles = drawn_game(stock, random.Random(f"{name} {seed}"))
        print(f"seed {seed}: {roles}{ascii_map}")
        engine = plays_or_names_the_fix(name, stock.map_legend, roles, ascii_map=ascii_map)
        if engine == "native" and frames_on_lua and played < 2:
            both_engines.compare(name, frames_on_lua, ascii_map=ascii_map, roles=roles)
        played += engine is not None
    return played


@pytest.mark.parametrize("name", [HARVEST, "daycare", "hidden_agenda", FACTORY])
def test_a_drawn_map_plays_or_is_refused(name):
    check_drawn_games(name, range(3), frames_on_lua=0)


@pytest.mark.sweep
@pytest.mark.parametrize("name", catalogue.substrates())
def test_drawn_maps_play_on_both_engines_or_are_refused(name):
    assert check_drawn_games(name, range(3, 19), frames_on_lua=40) or name == BOATS


def test_a_daycare_needs_a_place_for_a_tree():
    with pytest.raises(ValueError, match="add '~'"):
        Blueprint("daycare", ascii_map="!!!!!\n!P P!\n!!!!!")
    assert play("daycare", ascii_map="!!!!!\n!P~P!\n!!!!!") == "native"


@pytest.mark.parametrize("name", SUBSTRATES)
def test_any_number_of_players_plays_or_is_refused(name):
    stock = Blueprint(name)
    for count in 1, len(stock.roles) + 1, 40:
        plays_or_names_the_fix(name, stock.map_legend, list(stock.roles * 40)[:count])
