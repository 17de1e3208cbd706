"""What a program imports."""

import importlib
import subprocess
import sys

import pytest

import torchrl_envs_ext


def test_every_export_loads():
    names = torchrl_envs_ext.__all__
    assert {"MeltingpotEnv", "Collector", "train", "write_video"} <= {*names}
    for name in names:
        assert getattr(getattr(torchrl_envs_ext, name), "__name__", name) == name


def test_importing_the_package_loads_no_torch():
    code = "import sys, torchrl_envs_ext; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "path",
    [
        "adapters.gymnasium",
        "core.env:SimulatorEnv",
        "core.resumable:ResumableEnv",
        "meltingpot.catalogue:get_config",
        "meltingpot.scenarios.catalogue:scenarios",
        "protocol:Simulator",
        "testing:check_env",
    ],
)
def test_the_manuals_paths_import(path):
    module, _, name = path.partition(":")
    assert hasattr(importlib.import_module(f"torchrl_envs_ext.{module}"), name or "__doc__")
