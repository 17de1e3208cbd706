"""Research simulators for TorchRL: seeded, batched and fast.

Names are imported on first use, so that worker processes never load torch.
"""

from __future__ import annotations

import importlib
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "BenchmarkEnvWrapper": "driving.benchmark.env",
    "BenchmarkReport": "driving.benchmark.report",
    "BenchmarkSuite": "driving.benchmark.suite",
    "BraxEnv": "brax.env",
    "BraxWrapper": "brax.env",
    "CrafterEnv": "crafter.env",
    "CrafterRecorder": "crafter.recorder",
    "CrafterWrapper": "crafter.env",
    "DMEnv": "dm_env.env",
    "DMEnvWrapper": "dm_env.env",
    "DRIVING_OUTCOMES": "driving.outcomes",
    "DriveEnv": "driving.gym.env",
    "DriveEnvWrapper": "driving.gym.env",
    "DrivingStep": "driving.metadrive.costs",
    "Evaluation": "evaluation.results",
    "MeltingpotEnv": "meltingpot.env",
    "MeltingpotScenarioEnv": "meltingpot.scenarios.env",
    "MeltingpotWrapper": "meltingpot.wrapper",
    "MetaDriveEnv": "driving.metadrive.env",
    "MetaDriveWrapper": "driving.metadrive.env",
    "PlayerNetwork": "evaluation.network",
    "PlayerPolicy": "evaluation.policy",
    "RenderTiles": "tiles.transforms",
    "SocialMeasures": "meltingpot.measures",
    "TileEncoder": "tiles.encoder",
    "TileRenderer": "tiles.renderer",
    "ToImage": "tiles.transforms",
    "VideoLogger": "adapters.video_logger",
    "WorkerError": "pool.errors",
    "benchmarl_task": "adapters.factories",
    "collector_state_dict": "core.checkpoint",
    "crafter_score": "crafter.recorder",
    "evaluate": "evaluation.run",
    "gymnasium_env": "adapters.factories",
    "load_collector_state_dict": "core.checkpoint",
    "load_policy": "evaluation.checkpoint",
    "pettingzoo_env": "adapters.factories",
    "save_policy": "evaluation.checkpoint",
    "social_measures": "meltingpot.measures",
    "to_torchrl_spec": "dm_env.specs",
    "write_video": "video",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
