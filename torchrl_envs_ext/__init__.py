"""Research simulators for TorchRL: seeded, batched and fast.

Names are imported on first use, so that worker processes never load torch.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchrl_envs_ext.adapters.factories import benchmarl_task as benchmarl_task
    from torchrl_envs_ext.adapters.factories import dm_env_substrate as dm_env_substrate
    from torchrl_envs_ext.adapters.factories import gymnasium_env as gymnasium_env
    from torchrl_envs_ext.adapters.factories import gymnasium_vector_env as gymnasium_vector_env
    from torchrl_envs_ext.adapters.factories import pettingzoo_env as pettingzoo_env
    from torchrl_envs_ext.adapters.factories import sb3_vec_env as sb3_vec_env
    from torchrl_envs_ext.adapters.video_logger import VideoLogger as VideoLogger
    from torchrl_envs_ext.brax.env import BraxEnv as BraxEnv
    from torchrl_envs_ext.brax.env import BraxWrapper as BraxWrapper
    from torchrl_envs_ext.core.collector import Collector as Collector
    from torchrl_envs_ext.core.collector_state import collector_state_dict as collector_state_dict
    from torchrl_envs_ext.core.collector_state import (
        load_collector_state_dict as load_collector_state_dict,
    )
    from torchrl_envs_ext.crafter.env import CrafterEnv as CrafterEnv
    from torchrl_envs_ext.crafter.env import CrafterWrapper as CrafterWrapper
    from torchrl_envs_ext.crafter.recorder import CrafterRecorder as CrafterRecorder
    from torchrl_envs_ext.crafter.recorder import crafter_score as crafter_score
    from torchrl_envs_ext.dm_env.env import DMEnv as DMEnv
    from torchrl_envs_ext.dm_env.env import DMEnvWrapper as DMEnvWrapper
    from torchrl_envs_ext.dm_env.specs import to_torchrl_spec as to_torchrl_spec
    from torchrl_envs_ext.driving.benchmark.env import BenchmarkEnvWrapper as BenchmarkEnvWrapper
    from torchrl_envs_ext.driving.benchmark.report import BenchmarkReport as BenchmarkReport
    from torchrl_envs_ext.driving.benchmark.suite import BenchmarkSuite as BenchmarkSuite
    from torchrl_envs_ext.driving.gym.env import DriveEnv as DriveEnv
    from torchrl_envs_ext.driving.gym.env import DriveEnvWrapper as DriveEnvWrapper
    from torchrl_envs_ext.driving.metadrive.costs import DrivingStep as DrivingStep
    from torchrl_envs_ext.driving.metadrive.env import MetaDriveEnv as MetaDriveEnv
    from torchrl_envs_ext.driving.metadrive.env import MetaDriveWrapper as MetaDriveWrapper
    from torchrl_envs_ext.driving.outcomes import DRIVING_OUTCOMES as DRIVING_OUTCOMES
    from torchrl_envs_ext.evaluation.checkpoint import load_policy as load_policy
    from torchrl_envs_ext.evaluation.checkpoint import save_policy as save_policy
    from torchrl_envs_ext.evaluation.dilemmas import Schelling as Schelling
    from torchrl_envs_ext.evaluation.dilemmas import schelling as schelling
    from torchrl_envs_ext.evaluation.network import PlayerNetwork as PlayerNetwork
    from torchrl_envs_ext.evaluation.pairings import CrossPlay as CrossPlay
    from torchrl_envs_ext.evaluation.pairings import cross_play as cross_play
    from torchrl_envs_ext.evaluation.policy import PlayerPolicy as PlayerPolicy
    from torchrl_envs_ext.evaluation.population import PlayerPopulation as PlayerPopulation
    from torchrl_envs_ext.evaluation.results import Evaluation as Evaluation
    from torchrl_envs_ext.evaluation.run import evaluate as evaluate
    from torchrl_envs_ext.meltingpot.env import MeltingpotEnv as MeltingpotEnv
    from torchrl_envs_ext.meltingpot.measures import SocialMeasures as SocialMeasures
    from torchrl_envs_ext.meltingpot.measures import social_measures as social_measures
    from torchrl_envs_ext.meltingpot.scenarios.env import (
        MeltingpotScenarioEnv as MeltingpotScenarioEnv,
    )
    from torchrl_envs_ext.meltingpot.shaping import InequityAversion as InequityAversion
    from torchrl_envs_ext.meltingpot.shaping import SharedReward as SharedReward
    from torchrl_envs_ext.meltingpot.shaping import SocialValueOrientation as SocialValueOrientation
    from torchrl_envs_ext.meltingpot.wrapper import MeltingpotWrapper as MeltingpotWrapper
    from torchrl_envs_ext.pool.errors import WorkerError as WorkerError
    from torchrl_envs_ext.tiles.encoder import TileEncoder as TileEncoder
    from torchrl_envs_ext.tiles.renderer import TileRenderer as TileRenderer
    from torchrl_envs_ext.tiles.transforms import RenderTiles as RenderTiles
    from torchrl_envs_ext.tiles.transforms import ToImage as ToImage
    from torchrl_envs_ext.training.run import TrainingRun as TrainingRun
    from torchrl_envs_ext.training.run import train as train
    from torchrl_envs_ext.video import write_video as write_video

__version__ = "0.1.0"

_HOMES = {
    "BenchmarkEnvWrapper": "driving.benchmark.env",
    "BenchmarkReport": "driving.benchmark.report",
    "BenchmarkSuite": "driving.benchmark.suite",
    "BraxEnv": "brax.env",
    "BraxWrapper": "brax.env",
    "Collector": "core.collector",
    "CrafterEnv": "crafter.env",
    "CrafterRecorder": "crafter.recorder",
    "CrafterWrapper": "crafter.env",
    "CrossPlay": "evaluation.pairings",
    "DMEnv": "dm_env.env",
    "DMEnvWrapper": "dm_env.env",
    "DRIVING_OUTCOMES": "driving.outcomes",
    "DriveEnv": "driving.gym.env",
    "DriveEnvWrapper": "driving.gym.env",
    "DrivingStep": "driving.metadrive.costs",
    "Evaluation": "evaluation.results",
    "InequityAversion": "meltingpot.shaping",
    "MeltingpotEnv": "meltingpot.env",
    "MeltingpotScenarioEnv": "meltingpot.scenarios.env",
    "MeltingpotWrapper": "meltingpot.wrapper",
    "MetaDriveEnv": "driving.metadrive.env",
    "MetaDriveWrapper": "driving.metadrive.env",
    "PlayerNetwork": "evaluation.network",
    "PlayerPolicy": "evaluation.policy",
    "PlayerPopulation": "evaluation.population",
    "RenderTiles": "tiles.transforms",
    "Schelling": "evaluation.dilemmas",
    "SharedReward": "meltingpot.shaping",
    "SocialMeasures": "meltingpot.measures",
    "SocialValueOrientation": "meltingpot.shaping",
    "TileEncoder": "tiles.encoder",
    "TileRenderer": "tiles.renderer",
    "ToImage": "tiles.transforms",
    "TrainingRun": "training.run",
    "VideoLogger": "adapters.video_logger",
    "WorkerError": "pool.errors",
    "benchmarl_task": "adapters.factories",
    "collector_state_dict": "core.collector_state",
    "crafter_score": "crafter.recorder",
    "cross_play": "evaluation.pairings",
    "dm_env_substrate": "adapters.factories",
    "evaluate": "evaluation.run",
    "gymnasium_env": "adapters.factories",
    "gymnasium_vector_env": "adapters.factories",
    "load_collector_state_dict": "core.collector_state",
    "load_policy": "evaluation.checkpoint",
    "pettingzoo_env": "adapters.factories",
    "save_policy": "evaluation.checkpoint",
    "sb3_vec_env": "adapters.factories",
    "schelling": "evaluation.dilemmas",
    "social_measures": "meltingpot.measures",
    "to_torchrl_spec": "dm_env.specs",
    "train": "training.run",
    "write_video": "video",
}

__all__ = sorted(_HOMES)


def _load(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    globals()[name] = value
    return value


if not TYPE_CHECKING:  # With it, a type checker would take any misspelt name for an export.
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
