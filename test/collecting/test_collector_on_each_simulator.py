"""Our Collector against TorchRL's, with rows that end apart. Brax's test is in its folder."""

import pytest
from collecting import assert_collects_alike
from dm_fakes import SeededAtReset
from driving_envs import CONTROLS, OldStyle
from toy_env import reset_rows

import torchrl_envs_ext as ext

ROWS = {"seed": 0, "num_envs": 2, "num_workers": 0}
SUITE = ext.BenchmarkSuite("grid", [{"start": 1}, {"start": 2}], [{"weather": 3}])
ENVS = {
    "lua": lambda: ext.MeltingpotEnv("coins", engine="lua", max_steps=9, **ROWS),
    "scenario": lambda: ext.MeltingpotScenarioEnv("territory__rooms_2", max_steps=5, **ROWS),
    "dm_env": lambda: ext.DMEnv(SeededAtReset, **ROWS),
    "crafter": lambda: ext.CrafterEnv(area=(16, 16), length=5, goals="oracle", **ROWS),
    "driving": lambda: ext.DriveEnv(OldStyle, action_space=CONTROLS, **ROWS),
    "benchmark": lambda: ext.BenchmarkEnvWrapper(ENVS["driving"](), SUITE, "order", seed=0),
}


@pytest.mark.parametrize("name", ENVS)
def test_the_batches_are_the_same(name):
    def use(collector):
        first = collector.next()
        reset_rows(collector.env, True, False)
        return [first, *collector]

    assert_collects_alike(ENVS[name], use=use)
