"""Builds and resets MetaDrive's own env, without ever downloading its 3D assets."""

from __future__ import annotations

import contextlib
import gc
import logging
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from torchrl_envs_ext import _checks

_CRASH_ENDINGS = ("crash_vehicle_done", "crash_object_done", "crash_human_done")


def is_metadrive(env: Any) -> bool:
    """Tells whether `env` is one of MetaDrive's envs, without importing MetaDrive."""
    module = sys.modules.get("metadrive.envs.base_env")
    return module is not None and isinstance(env, module.BaseEnv)


class _HideTorch:
    """MetaDrive's example agent loads torch if it can, which costs a worker seconds."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        if name == "torch":
            raise ModuleNotFoundError("torch is hidden while MetaDrive loads.", name=name)


def _import_without_torch() -> None:
    finder = _HideTorch()
    sys.meta_path.insert(0, finder)
    try:
        _checks.require("metadrive", "metadrive")
    except ImportError as error:
        if sys.version_info >= (3, 12):
            error.add_note("MetaDrive needs Python 3.11: the extra installs nothing on later ones.")
        raise
    finally:
        sys.meta_path.remove(finder)


def is_procedural(env: Any) -> bool:
    """Tells whether `env` is a `metadrive.MetaDriveEnv`, or of a subclass."""
    return is_metadrive(env) and isinstance(env, sys.modules["metadrive"].MetaDriveEnv)


def build(config: Mapping[str, Any], lidar: bool) -> Any:
    """Returns a new `metadrive.MetaDriveEnv`, for a worker process."""
    _import_without_torch()
    from torchrl_envs_ext.driving.metadrive.lean import LeanEnv

    gc.freeze()  # Or each full collection would walk all that MetaDrive imports.
    defaults: dict[str, Any] = {"log_level": logging.ERROR}
    if not lidar:
        from metadrive.obs.observation_base import DummyObservation

        defaults["agent_observation"] = DummyObservation
    return LeanEnv({**defaults, **config})


@contextlib.contextmanager
def no_download(env: Any) -> Iterator[None]:
    """Lets `env.reset` start the engine without fetching assets, which only cameras need."""
    from metadrive.constants import RENDER_MODE_NONE
    from metadrive.engine.asset_loader import AssetLoader
    from metadrive.engine.base_engine import BaseEngine

    if env.config["_render_mode"] != RENDER_MODE_NONE and not os.path.isdir(AssetLoader.asset_path):
        raise RuntimeError(
            "MetaDrive's window and cameras need its 3D assets, which this package never "
            "downloads. Run: python -m metadrive.pull_asset"
        )
    if env.engine is None and threading.current_thread() is not threading.main_thread():
        raise RuntimeError(
            "MetaDrive's engine starts only in the main thread. Use torchrl_envs_ext's "
            "MetaDriveEnv, which runs it in a worker."
        )
    if env.engine is not None and not _owns_engine(env):
        raise RuntimeError(
            "Another MetaDrive env is running in this process, and MetaDrive allows one. Close "
            "it, or use torchrl_envs_ext's MetaDriveEnv, which runs each in a worker."
        )
    stock = vars(BaseEngine)["try_pull_asset"]
    BaseEngine.try_pull_asset = staticmethod(lambda: None)
    try:
        yield
    finally:
        BaseEngine.try_pull_asset = stock


def _owns_engine(env: Any) -> bool:
    return env.engine is not None and env.engine.global_config is env.config


def close(env: Any) -> None:
    """Closes `env`, but never the engine of another env, as MetaDrive would."""
    if _owns_engine(env):
        env.close()


def make_repeatable(env: Any) -> None:
    env.config["force_destroy"] = True  # Recycled vehicles carry state across episodes.


def why_unrepeatable(env: Any) -> str | None:
    if env.config.get("random_traffic", False):
        return "MetaDrive's random_traffic=True draws the traffic without it."
    return None


def picture(env: Any) -> Any:
    """Returns MetaDrive's own top-down picture."""
    return env.render(mode="topdown", window=False, screen_size=(400, 400))


def scenario_of(env: Any, seed: int) -> int:
    """Maps any seed into the env's range of scenarios."""
    return int(env.start_index + seed % env.num_scenarios)


class ScenarioResetter:
    """Resets an env to any scenario, map, density and crash rule; the next reset forgets them."""

    def __init__(self, env: Any) -> None:
        self._env, config = env, env.config
        make_repeatable(env)
        self._first, self._density = env.start_index, config["traffic_density"]
        self._map = config["map_config"]["type"], config["map_config"]["config"]
        self._crash_endings = {name: config[name] for name in _CRASH_ENDINGS}

    def reset(self, seed: int, params: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        env, config = self._env, self._env.config
        scenario = params.get("scenario", self._first + seed % env.num_scenarios)
        kind, blocks = self._map
        if "map" in params:
            blocks = params["map"]
            kind = "block_sequence" if isinstance(blocks, str) else "block_num"
        with no_download(env):
            offset = (scenario - self._first) % env.num_scenarios
            first = scenario - offset if scenario >= offset else 0
            if first != env.start_index or blocks != config["map_config"]["config"]:
                close(env)  # The engine reads these once, and stores its maps by scenario.
                config["start_seed"] = env.start_seed = env.start_index = first
                config["map_config"].force_update({"type": kind, "config": blocks})
            config["traffic_density"] = params.get("traffic_density", self._density)
            for name, own in self._crash_endings.items():
                config[name] = params.get("col_is_failure", own)
            try:
                return env.reset(seed=scenario)
            except BaseException:
                with contextlib.suppress(Exception):
                    close(env)  # A half-built scene would fail every later reset.
                raise
