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


def play_fork(name, old, new, folder, monkeypatch):
    level = Blueprint(name).settings(0).script().parent.name
    lua = shutil.copytree(source.root() / "meltingpot/lua", folder / "meltingpot/lua")
    file = lua / "levels" / level / "components.lua"
    assert old in (text := file.read_text())
    file.write_text(text.replace(old, new) + "-- A fork.\n")
    monkeypatch.setattr(source, "root", lambda: folder)
    with pytest.warns(RuntimeWarning, match="Lua engine"):
        env = MeltingpotEnv(name, seed=0, prefetch=False)
    with env:
        return scripts.play(env, name)


@pytest.mark.parametrize("name", LEVELS)
def test_a_broken_rule_is_caught(name, tmp_path, monkeypatch):
    digest = play_fork(name, *BREAKS[name], tmp_path, monkeypatch)
    assert digest != scripts.recorded()[name]["digest"]


def test_a_fork_that_changes_no_rule_is_not(tmp_path, monkeypatch):
    assert (
        play_fork("coins", "", "", tmp_path, monkeypatch) == scripts.recorded()["coins"]["digest"]
    )
