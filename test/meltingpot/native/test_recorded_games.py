"""Every substrate is native, and plays what was recorded from the reference."""

import os
import subprocess
import sys

import pytest
import scripts
from paths import SUPPORT

from torchrl_envs_ext import MeltingpotEnv
from torchrl_envs_ext.meltingpot import catalogue


@pytest.mark.parametrize("name", catalogue.substrates())
def test_a_substrate_plays_its_recorded_game(name, recwarn):
    with MeltingpotEnv(name, seed=0) as env:
        assert env.engine == "native"
        assert scripts.play(env, name) == scripts.recorded()[name]["digest"]
    assert not [each for each in recwarn if each.category is RuntimeWarning]


WITHOUT_DMLAB2D = """
import gc, sys
gc.disable()  # It would take a quarter of the imports' time.
import pytest, scripts
from torchrl_envs_ext import MeltingpotEnv, MeltingpotScenarioEnv

def play():
    env = MeltingpotEnv("coins", seed=0, events=True)
    assert scripts.play(env, "coins") == scripts.recorded()["coins"]["digest"]
    env.load_state_dict(env.state_dict())
    MeltingpotScenarioEnv("territory__open_2", observations="tiles").rollout(2)

play()
assert "dmlab2d" not in sys.modules
sys.modules["dmlab2d"] = None  # Importing it now fails.
play()
with pytest.raises(ImportError, match="pip install dmlab2d"):
    MeltingpotEnv("coins", engine="lua")
"""


def test_stock_games_never_import_dmlab2d_and_play_alike_on_portable_code():
    variables = {**os.environ, "TORCHRL_ENVS_VECTORS": "portable"}
    subprocess.run([sys.executable, "-c", WITHOUT_DMLAB2D], cwd=SUPPORT, env=variables, check=True)
