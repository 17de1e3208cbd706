"""The recorded games are good enough to notice a changed rule, in every level."""

import shutil

import pytest
import scripts
from samples import LEVELS

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot.stock import source
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint

# What to replace in the level's components.lua.
BREAKS = {
    "allelopathic_harvest__open": (
        "= numBerries * self._config.baseRate",
        "= 2 * numBerries * self._config.baseRate",
    ),
    "chemistry__two_metabolic_cycles": ("probability = rate,", "probability = rate / 2,"),
    "coop_mining": ("self._coolingTimer - 1", "self._coolingTimer - 2"),
    "externality_mushrooms__dense": ("startFrame = delay,", "startFrame = delay - 50,"),
    "factory_commons__either_or": ("if frame == 3 then", "if frame == 4 then"),
    "fruit_market__concentric_rivers": ("rnd < harvestProbability", "rnd > harvestProbability"),
    "gift_refinements": ("self._coolingTimer - 1", "self._coolingTimer - 2"),
    "predator_prey__open": ("hitAndSpriteName, 1, 0)", "hitAndSpriteName, 2, 0)"),
    "territory__inside_out": ("self._health - 1", "self._health - 2"),
    "boat_race__eight_races": (
        "'semaphoreTimer', args.default(5)",
        "'semaphoreTimer', args.default(6)",
    ),
    "clean_up": ("self._timeStep > self._config", "self._timeStep >= self._config"),
    "coins": ("random:choice(self._config.liveStates)", "self._config.liveStates[1]"),
    "collaborative_cooking__cramped": ("hitAndSpriteName, 1, 0)", "hitAndSpriteName, 2, 0)"),
    "commons_harvest__open": (":setState('grass')", ":setState('dessicated')"),
    "daycare": ("hitBeam(self._hitName, 1, 0)", "hitBeam(self._hitName, 2, 0)"),
    "hidden_agenda": ("self._config.cooldownTime + 1", "self._config.cooldownTime + 2"),
    "paintball__capture_the_flag": (
        "_currentFlagControlState = 'both'",
        "_currentFlagControlState = 'neither'",
    ),
    "paintball__king_of_the_hill": (":setState(teamInControl)", ":setState('red')"),
    "prisoners_dilemma_in_the_matrix__arena": (
        "_coolingTimer = self._config.cooldownTime",
        "_coolingTimer = 9",
    ),
}


def first_difference(name, old, new, folder, monkeypatch):
    """Plays the recorded actions beside a fork, and returns the frame at which the two part."""
    level = Blueprint(name).settings(0).script().parent.name
    native = scripts.digests(MeltingpotEnv(name, seed=0, engine="native"), name)
    lua = shutil.copytree(source.root() / "meltingpot/lua", folder / "meltingpot/lua")
    file = lua / "levels" / level / "components.lua"
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new) + "-- A fork.\n")
    expected = list(native)
    assert expected[-1] == scripts.recorded()[name]["digest"]
    monkeypatch.setattr(source, "root", lambda: folder)
    with pytest.warns(RuntimeWarning, match="Lua engine"):
        fork = MeltingpotEnv(name, seed=0, prefetch=False)
    with fork:
        played = enumerate(scripts.digests(fork, name))
        return next((frame for frame, digest in played if digest != expected[frame]), None)


@pytest.mark.parametrize("name", LEVELS)
def test_a_broken_rule_is_caught(name, tmp_path, monkeypatch):
    assert first_difference(name, *BREAKS[name], tmp_path, monkeypatch) is not None


def test_a_fork_that_changes_no_rule_is_not(tmp_path, monkeypatch):
    assert first_difference("coins", "", "", tmp_path, monkeypatch) is None
