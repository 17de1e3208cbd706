"""`train`: checks its arguments, and sets its processes going."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import numbers
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from torchrl_envs_ext import _checks
from torchrl_envs_ext.training import helpers
from torchrl_envs_ext.training.arguments import RunArguments
from torchrl_envs_ext.training.folder import RunFolder, SavedRun
from torchrl_envs_ext.training.loop import RunLoop, RunOptions
from torchrl_envs_ext.training.peers import Peers, under_torchrun

__all__ = ["TrainingRun", "train"]


@dataclasses.dataclass(frozen=True)
class TrainingRun:
    """What `train` returns. The tables are pandas DataFrames.

    Attributes:
        policy: A `PlayerPolicy`, or a `PlayerPopulation` if several were trained.
        curve: One row for each batch.
        measures: The social measures of each episode that ended.
    """

    policy: Any
    checkpoint: Path
    curve: Any = dataclasses.field(repr=False)
    measures: Any = dataclasses.field(repr=False)


def train(
    substrate: Any = None,
    out: str | os.PathLike[str] | None = None,
    *,
    minutes: float | None = None,
    frames: int | None = None,
    resume: bool = False,
    shaping: Any = None,
    transform: Callable[[], Any] | None = None,
    network: Callable[[Any], torch.nn.Module] | None = None,
    init: Any = None,
    background: Any = None,
    is_focal: Any = None,
    device: Any = "cpu",
    threads: int = 1,
    compile: bool = False,
    logger: Any = None,
    save_every: float = 60,
    video_steps: int = 300,
    progress: bool = True,
    **options: Any,
) -> TrainingRun:
    """Trains a substrate's players with PPO. Ctrl-C saves, and then raises `KeyboardInterrupt`.

    Args:
        substrate: A name or a config. A resumed run knows its name.
        out: The run's folder, which no other run may use meanwhile.
        minutes: Stops when the run has trained this long, in all. The default is 10.
        frames: In place of `minutes`: stops after this many steps, summed over the worlds.
        resume: Goes on exactly from the folder's checkpoint, by default to the run's own goal.
        shaping: An `InequityAversion`, a `SocialValueOrientation` or a `SharedReward`.
        transform: A function of no arguments that makes a TorchRL transform.
        network: A function of the env that makes a module from a player's observations, as a
            TensorDict, to features.
        init: A checkpoint's path, or a loaded policy, whose weights the run starts from.
        background: Fixed partners, as for `MeltingpotScenarioEnv`; or "past", for a pool of this
            run's own earlier policies.
        is_focal: With `background`: for each place, whether it learns.
        device: Where the networks are, such as "cuda".
        threads: Of torch and of the engine.
        compile: Passes the loss, and any network that torch runs, through `torch.compile`.
        logger: A TorchRL logger, for the settings, the curve and the measures.
        save_every: Seconds between checkpoints.
        video_steps: The length of the video; 0 for none.
        progress: Whether to show a progress bar, in a terminal or a notebook.
        **options: `seed` and the other fields of `TrainingSettings`, of which `algorithm` may be
            a subclass of `PPO`; and the arguments of
            `MeltingpotEnv` that change the game, or choose its engine and workers.
    """
    if out is None:
        raise TypeError("train() needs `out`, the run's folder.")
    resume, progress = _checks.flag("resume", resume), _checks.flag("progress", progress)
    if logger is not None and not hasattr(logger, "log_scalar"):
        raise TypeError(f"logger must be a TorchRL logger, such as a CSVLogger; got {logger!r}.")
    how = RunOptions(
        checked_goal(minutes, frames),
        _checks.device(device),
        _checks.integer("threads", threads, minimum=1),
        _checks.flag("compile", compile),
        _positive("save_every", save_every),
    )
    video_steps = _checks.integer("video_steps", video_steps, minimum=0)
    options |= {"shaping": shaping, "transform": transform, "network": network, "init": init}
    options |= {"background": background, "is_focal": is_focal}

    with contextlib.ExitStack() as stack:
        folder, peers = stack.enter_context(contextlib.closing(RunFolder(out))), Peers()
        if launched := under_torchrun():
            peers = stack.enter_context(contextlib.closing(launched))
            if (asked := options.get("processes")) not in (None, peers.size):
                warnings.warn(
                    f"torchrun started {peers.size} processes, not {asked}.", stacklevel=2
                )
            options["processes"] = peers.size
        file = peers.gather(b"" if peers.rank else folder.resume())[0] if resume else None
        arguments, saved = _read(substrate, options, file, folder.checkpoint)
        loop = stack.enter_context(RunLoop(arguments, saved, how, peers))
        if peers.rank == 0 and not resume:
            folder.check_unused()
        if arguments.settings.processes > peers.size:
            work = functools.partial(_help, substrate, options, file, folder.checkpoint, how)
            peers = stack.enter_context(helpers.launch(arguments.settings.processes, work))
        if peers.rank:
            loop.run(peers)
        else:
            loop.run(peers, folder, logger, progress, video_steps)
        peers.gather(b"")  # All return once the files are written.
        if loop.interrupted:
            raise KeyboardInterrupt(
                f"{folder.checkpoint} is saved, at {loop.trainer.frames:,} frames."
            )
    return TrainingRun(loop.trainer.policy, folder.checkpoint, *loop.tables.data_frames())


def _read(substrate: Any, options: Any, file: Any, path: Path) -> tuple[RunArguments, Any]:
    saved = None if file is None else SavedRun(file, path)
    return RunArguments(substrate, options, saved.state["recipe"] if saved else None), saved


def _help(substrate: Any, options: Any, file: Any, path: Path, how: Any, peers: Peers) -> None:
    """Is all that a further process on this machine does."""
    with RunLoop(*_read(substrate, options, file, path), how, peers) as loop:
        loop.run(peers)
    peers.gather(b"")


def _positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not (
        isinstance(value, numbers.Real) and 0 < float(value) < math.inf
    ):
        raise ValueError(f"{name} must be a number above 0, got {value!r}.")
    return float(value)


def checked_goal(minutes: Any, frames: Any) -> dict[str, float]:
    if minutes is not None and frames is not None:
        raise ValueError("Pass minutes or frames, but not both.")
    if frames is not None:
        return {"frames": _checks.integer("frames", frames, minimum=1)}
    return {} if minutes is None else {"minutes": _positive("minutes", minutes)}
