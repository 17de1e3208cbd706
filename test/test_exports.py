"""What a program imports."""

import ast
import importlib
from pathlib import Path

import pytest

import torchrl_envs_ext


def test_type_checkers_see_every_export():
    tree = ast.parse(Path(torchrl_envs_ext.__file__).read_text())
    static = {
        alias.asname: getattr(importlib.import_module(node.module), alias.name)
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("torchrl_envs_ext.")
        for alias in node.names
    }
    assert static == {name: getattr(torchrl_envs_ext, name) for name in torchrl_envs_ext.__all__}


@pytest.mark.parametrize(
    "path",
    [
        "adapters.gymnasium",
        "core.env:SimulatorEnv",
        "core.state:ResumableEnv",
        "meltingpot.catalogue:get_config",
        "meltingpot.engine:LuaError",
        "meltingpot.scenarios.catalogue:scenarios",
        "meltingpot.source:root",
        "meltingpot.tuning",
        "protocol:Simulator",
        "testing:check_env",
    ],
)
def test_the_first_releases_paths_still_import(path):
    module, _, name = path.partition(":")
    assert hasattr(importlib.import_module(f"torchrl_envs_ext.{module}"), name or "__doc__")
