"""Builds the adapters. Their classes extend optional libraries, so they are imported late."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from torchrl_envs_ext import _checks

if TYPE_CHECKING:
    from gymnasium.vector import AutoresetMode

    from torchrl_envs_ext.adapters.benchmarl import MeltingpotTask
    from torchrl_envs_ext.adapters.crafter_gymnasium import CrafterGymEnv
    from torchrl_envs_ext.adapters.dm_env_substrate import DMEnvSubstrate
    from torchrl_envs_ext.adapters.gymnasium import FocalPlayerEnv
    from torchrl_envs_ext.adapters.gymnasium_vector import MeltingpotVectorEnv
    from torchrl_envs_ext.adapters.pettingzoo import MeltingpotParallelEnv
    from torchrl_envs_ext.adapters.sb3 import MeltingpotVecEnv

__all__ = [
    "benchmarl_task",
    "dm_env_substrate",
    "gymnasium_env",
    "gymnasium_vector_env",
    "pettingzoo_env",
    "sb3_vec_env",
]


def dm_env_substrate(name: Any, *, seed: int | None = None, **options: Any) -> DMEnvSubstrate:
    """Returns what stands in for stock's `substrate.build(name, roles=...)`.

    Args:
        name: A substrate's name or `ConfigDict`, or a scenario's name.
        seed: Names the stream of episodes.
        **options: `shaping`, and arguments of `MeltingpotEnv` or `MeltingpotScenarioEnv`.
    """
    from torchrl_envs_ext.adapters.dm_env_substrate import DMEnvSubstrate

    return DMEnvSubstrate(name, seed=seed, **options)


def pettingzoo_env(
    name: Any, *, render_mode: str | None = None, **options: Any
) -> MeltingpotParallelEnv:
    """Returns a substrate, or a scenario's focal players, as a PettingZoo `ParallelEnv`.

    Args:
        name: A substrate's name or `ConfigDict`, or a scenario's name.
        render_mode: "rgb_array" or "ansi", for `render()` to give the world as a picture or as
            text; "human", for a window that shows every step.
        **options: `shaping`, and arguments of `MeltingpotEnv` or `MeltingpotScenarioEnv`.
    """
    _checks.require("pettingzoo", "pettingzoo")
    from torchrl_envs_ext.adapters.pettingzoo import MeltingpotParallelEnv

    return MeltingpotParallelEnv(name, render_mode=render_mode, **options)


def gymnasium_env(
    name: Any,
    *,
    player: int | str = 0,
    others: Any = None,
    render_mode: str | None = None,
    **options: Any,
) -> FocalPlayerEnv | CrafterGymEnv:
    """Returns one player's side of a scenario or a substrate, or Crafter, as a Gymnasium env.

    Args:
        name: A scenario's name, a substrate's name or `ConfigDict`, or "crafter", whose
            options are those of `CrafterEnv`.
        player: The index or name of the player that the actions move.
        others: Moves every other player that is not a scenario's bot. None leaves them
            idle; a function maps one player's observation to its action; a
            `TensorDictModule` is run as in a rollout of the TorchRL env.
        render_mode: "rgb_array" or "ansi", for `render()` to give the world as a picture or as
            text; "human", for a window that shows every step.
        **options: `shaping`, and arguments of `MeltingpotEnv` or `MeltingpotScenarioEnv`.
    """
    _checks.require("gymnasium", "gymnasium")
    if isinstance(name, str) and name == "crafter":
        from torchrl_envs_ext.adapters.crafter_gymnasium import CrafterGymEnv

        if player != 0 or others is not None:
            raise ValueError("Crafter has one player. Leave out `player` and `others`.")
        return CrafterGymEnv(render_mode=render_mode, **options)
    from torchrl_envs_ext.adapters.gymnasium import FocalPlayerEnv

    return FocalPlayerEnv(name, player=player, others=others, render_mode=render_mode, **options)


def gymnasium_vector_env(
    name: Any,
    num_envs: int = 1,
    *,
    autoreset_mode: AutoresetMode | str = "NextStep",
    render_mode: str | None = None,
    **options: Any,
) -> MeltingpotVectorEnv:
    """Returns many games as a Gymnasium `VectorEnv`, with one row for each player of each game.

    Args:
        name: A substrate's name or `ConfigDict`, or a scenario's name.
        num_envs: The number of games. The result's `num_envs` counts their players.
        autoreset_mode: An `AutoresetMode`, or its value: "NextStep", "SameStep" or "Disabled".
        render_mode: "rgb_array" or "ansi", for `render()` to give each row's world as a picture
            or as text; "human", for a window that shows every step of the first game.
        **options: `shaping`, and arguments of `MeltingpotEnv` or `MeltingpotScenarioEnv`.
    """
    _checks.require("gymnasium", "gymnasium")
    from torchrl_envs_ext.adapters.gymnasium_vector import MeltingpotVectorEnv

    return MeltingpotVectorEnv(
        name, num_envs, autoreset_mode=autoreset_mode, render_mode=render_mode, **options
    )


def sb3_vec_env(
    name: Any, num_envs: int = 1, *, render_mode: str | None = None, **options: Any
) -> MeltingpotVecEnv:
    """Returns many games as a Stable-Baselines3 `VecEnv`, with one row for each player of each.

    Args:
        name: A substrate's name or `ConfigDict`, or a scenario's name.
        num_envs: The number of games. The result's `num_envs` counts their players.
        render_mode: "rgb_array", for `render()` to give a mosaic of the worlds.
        **options: `shaping`, and arguments of `MeltingpotEnv` or `MeltingpotScenarioEnv`.
    """
    _checks.require("stable_baselines3", "sb3")
    from torchrl_envs_ext.adapters.sb3 import MeltingpotVecEnv

    return MeltingpotVecEnv(name, num_envs, render_mode=render_mode, **options)


def benchmarl_task(
    name: str, *, evaluation_steps: int | None = None, **options: Any
) -> MeltingpotTask:
    """Returns a BenchMARL task, whose envs are seeded and batched by this package.

    Args:
        name: A substrate's or a scenario's name.
        evaluation_steps: The length of BenchMARL's evaluation rollouts. By default,
            a whole episode if `max_steps` is given, or else 100 as in BenchMARL's own task.
        **options: `shaping`, and arguments of `MeltingpotEnv` or `MeltingpotScenarioEnv`.
    """
    _checks.require("benchmarl", "benchmarl")
    from torchrl_envs_ext.adapters.benchmarl import MeltingpotTask

    if evaluation_steps is not None:
        options["evaluation_steps"] = evaluation_steps
    return MeltingpotTask(name, options)
