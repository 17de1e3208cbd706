"""Stored tiles stay readable. The fixture is collaborative_cooking__cramped, with seed 0."""

import runpy
import subprocess
import sys

from paths import FIXTURES, PROJECT

from torchrl_envs_ext import MeltingpotEnv, TileRenderer

FIXTURE = FIXTURES / "tiles_v1"
DRAW = """
import sys
sys.modules["dmlab2d"] = sys.modules["meltingpot"] = None  # Importing either now fails.
import numpy, torch
from torchrl_envs_ext import TileRenderer

renderer, steps = TileRenderer.load("renderer.npz"), numpy.load("steps.npz")
for view in "player", "world":
    pictures = renderer(torch.from_numpy(steps[f"{view}_tiles"]))
    print(numpy.array_equal(pictures, steps[f"{view}_pictures"]))
"""


def test_version_1_draws_its_recorded_pictures_without_the_engine():
    result = subprocess.run(
        [sys.executable, "-c", DRAW], cwd=FIXTURE, capture_output=True, text=True, check=False
    )
    assert result.stdout.split() == ["True", "True"], result.stderr


def test_ids_still_mean_what_they_did(closing):
    env = closing(MeltingpotEnv("collaborative_cooking__cramped", observations="tiles"))
    stored, current = TileRenderer.load(FIXTURE / "renderer.npz"), env.tile_renderer()
    assert env.tile_names == stored.names
    assert current.sprites.equal(stored.sprites)


def test_the_replay_buffer_example(monkeypatch, capsys):
    example = PROJECT / "examples" / "tile_replay_buffer.py"
    options = "--substrate collaborative_cooking__cramped --capacity 80 --steps 100 --envs 1"
    monkeypatch.setattr(sys, "argv", [str(example), *options.split()])
    runpy.run_path(str(example), run_name="__main__")
    printed = capsys.readouterr().out
    assert "80 steps stored" in printed and "(32, 2, 3, 40, 40), torch.float32" in printed
