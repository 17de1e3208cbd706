"""Levels, views and game files other than the stock ones."""

import pytest
from edits import beside, edited, kwargs, owners, top
from playing import compare

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot.stock import source

LEVEL = """
local modules = 'meltingpot.lua.modules.'
local class = require 'common.class'
local base = require(modules .. 'component').Component
dofile([[%(stock)s/components.lua]])
require(modules .. 'component_library')
require(modules .. 'avatar_library')

local Mine = class.Class(base)
function Mine:__init__() base.__init__(self, {name = 'Mine'}); self.frame = 0 end
function Mine:preUpdate() self.frame = self.frame + 1 end
function Mine:maybeFail(where)
  if where == '%(fails)s' and self.frame == 3 then error('boom in ' .. where) end
end
function Mine:update() self:maybeFail('update') end
function Mine:registerUpdaters(registry)
  registry:registerUpdater{updateFn = function()
    self:maybeFail('callback')
    self.gameObject:getComponent('Avatar'):addReward(0.5)
  end}
end
function Mine:addObservations(_, _, observations)
  table.insert(observations, {
    name = self.gameObject:getComponent('Avatar'):getIndex() .. '.FRAME',
    type = 'Doubles', shape = {},
    func = function() self:maybeFail('observation'); return self.frame end})
end
require(modules .. 'component_registry').registerComponent('Mine', Mine)

return require(modules .. 'api_factory').apiFactory{
    Simulation = require(modules .. 'base_simulation').BaseSimulation,
    settings = {simulation = {}}}
"""


def own_level(folder, fails="never"):
    stock = source.root() / "meltingpot/lua/levels/the_matrix"
    (folder / "mine").mkdir()
    (folder / "mine/init.lua").write_text(LEVEL % {"stock": stock, "fails": fails})

    config = edited(
        "prisoners_dilemma_in_the_matrix__repeated",
        top(levelDirectory=str(folder), levelName="mine"),
        beside("Avatar", {"component": "Mine"}),
    )
    config.individual_observation_names = ["RGB", "FRAME"]
    return config


def test_a_users_level_runs_on_stock_code_and_equals_the_reference(tmp_path):
    config = own_level(tmp_path)
    assert MeltingpotEnv(config).engine == "lua"
    assert compare(config, 0, [40, 5])["any reward"] >= 45


@pytest.mark.parametrize("where", ["update", "callback", "observation"])
def test_a_lua_error_is_an_exception_and_reset_recovers(tmp_path, where):
    env = MeltingpotEnv(own_level(tmp_path, where), seed=11)
    with pytest.raises(RuntimeError, match=r"level 'mine' at step 3 \(seed 11,") as error:
        env.rollout(5)
    assert f"boom in {where}" in str(error.value) and "\x1b" not in str(error.value)
    with pytest.raises(RuntimeError, match=r"Call reset\(\)"):
        env.rand_step()
    assert env.rollout(2)["next", "agents", "observation", "FRAME"][-1, 0] == 2


def test_a_missing_level_is_named(tmp_path):
    config = edited("coins", top(levelDirectory=str(tmp_path)))
    with pytest.raises(ValueError, match="No Lua level at"):
        MeltingpotEnv(config)


@pytest.mark.parametrize(
    ("changes", "centered"),
    [({"topology": "TORUS"}, False), ({"spriteSize": 5}, True), ({"spriteSize": 1}, False)],
)
def test_unusual_views_are_drawn_as_the_engine_does(changes, centered):
    def edit(settings):
        settings.update(changes)
        for shift, avatar in enumerate(owners(settings, "Avatar")):
            view = {"left": 1 + shift, "right": 3 - shift, "forward": 6, "backward": 2}
            kwargs(avatar, "Avatar")["view"] = {**view, "centered": centered}

    compare(edited("prisoners_dilemma_in_the_matrix__repeated", edit), 0, [64])


def test_the_jit_gives_up_when_it_cannot_get_memory(tmp_path, caplog):
    config = own_level(tmp_path)
    script = tmp_path / "mine/init.lua"
    starve = """
    jit.flush()
    jit.opt.start('sizemcode=4', 'maxmcode=4')
    for _ = 1, 2000 do loadstring('local sum = 0; for i = 1, 200 do sum = sum + i end')() end
    print('jit on:', (jit.status()))
    """
    script.write_text(starve + script.read_text())
    with caplog.at_level("INFO", "torchrl_envs_ext"):
        MeltingpotEnv(config).rollout(3)
    assert "jit on:\tfalse" in caplog.text
