"""`train`: a run from its start to its goal, or to Ctrl-C."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import numbers
import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm

from torchrl_envs_ext import _checks
from torchrl_envs_ext.training.arguments import RunArguments
from torchrl_envs_ext.training.folder import RunFolder
from torchrl_envs_ext.training.tables import RunTables
from torchrl_envs_ext.training.trainer import Trainer
from torchrl_envs_ext.video import write_video

__all__ = ["TrainingRun", "train"]

_USUAL_GOAL = {"minutes": 10.0}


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
        device: Where the networks are, such as "cuda".
        threads: Of torch and of the engine.
        compile: Passes the loss through `torch.compile`.
        logger: A TorchRL logger, for the settings, the curve and the measures.
        save_every: Seconds between checkpoints.
        video_steps: The length of the video; 0 for none.
        progress: Whether to show a progress bar, in a terminal or a notebook.
        **options: `seed` and the other fields of `TrainingSettings`; and the arguments of
            `MeltingpotEnv` that change the game, or choose its engine and workers.
    """
    if out is None:
        raise TypeError("train() needs `out`, the run's folder.")
    goal, resume = _checked_goal(minutes, frames), _checks.flag("resume", resume)
    threads = _checks.integer("threads", threads, minimum=1)
    video_steps = _checks.integer("video_steps", video_steps, minimum=0)
    save_every, compile = _positive("save_every", save_every), _checks.flag("compile", compile)
    progress = _checks.flag("progress", progress)
    if logger is not None and not hasattr(logger, "log_scalar"):
        raise TypeError(f"logger must be a TorchRL logger, such as a CSVLogger; got {logger!r}.")
    device = _checks.device(device)

    def save() -> None:
        # In version 1, the arguments are under "recipe" and the tables under "records".
        parts = {"recipe": arguments.stored, "goal": goal, "records": tables.state_dict()}
        folder.save(trainer.policy, {"trainer": trainer.state_dict(), **parts})
        tables.write(folder.path)

    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(contextlib.closing(RunFolder(out)))
        earlier, state = folder.resume() if resume else (None, {})
        arguments = RunArguments(substrate, shaping, options, state.get("recipe"))
        tables = RunTables(state.get("records"), logger)
        stop_at = goal or state.get("goal", _USUAL_GOAL)
        goal = _goal_to_store(stop_at, state.get("goal"), tables.latest)
        stack.enter_context(_seeded_torch(arguments.settings.seed, threads, device))
        with contextlib.closing(arguments.training_env(device, threads)) as env:
            trainer = Trainer(env, arguments.settings, compile)
            if resume:
                trainer.load_state_dict(state["trainer"], earlier)
            else:
                folder.start()  # Only now, so that a refused run leaves no folder.
            if logger is not None:
                logger.log_hparams(arguments.hyperparameters())
            with _deferred_interrupt() as interrupted:
                save()  # A folder that cannot be written shows now.
                due = time.monotonic() + save_every
                for _ in _train_batches(trainer, tables, stop_at, progress, interrupted):
                    if time.monotonic() >= due:
                        save()
                        due = time.monotonic() + save_every
                save()
        tables.plot(folder.path / "curve.png")
        if interrupted.is_set():
            raise KeyboardInterrupt(f"{folder.checkpoint} is saved, at {trainer.frames:,} frames.")
        if video_steps:
            with contextlib.closing(arguments.single_env(device)) as world:
                pictures = _pictures(world, trainer.policy, video_steps)
                write_video(folder.path / "video.gif", pictures, scale=2)
    return TrainingRun(trainer.policy, folder.checkpoint, *tables.data_frames())


def _train_batches(
    trainer: Trainer,
    tables: RunTables,
    goal: Mapping[str, float],
    progress: bool,
    stop: threading.Event,
) -> Iterator[None]:
    """Yields after each batch."""
    (column, end), latest = _column_and_end(goal), tables.latest
    start = time.monotonic() - latest["seconds"]
    cpu_start = time.process_time() - latest["cpu_seconds"]
    with tqdm(
        total=end,
        initial=min(latest[column], end),
        bar_format="Training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
        disable=None if progress else True,  # None: only in a terminal.
        mininterval=1,
    ) as bar:
        while latest[column] < end and not stop.is_set():
            metrics, episodes = trainer.advance()
            clocks = {
                "seconds": time.monotonic() - start,
                "cpu_seconds": time.process_time() - cpu_start,
            }
            latest = {"frames": trainer.frames, **clocks, **metrics}
            tables.add(latest, episodes)
            text = (
                f"{trainer.frames:,} frames, reward {metrics['reward_per_1000']:.1f} in 1,000 steps"
            )
            bar.set_postfix_str(text, refresh=False)
            bar.update(min(latest[column], end) - bar.n)
            yield


@torch.no_grad()
def _pictures(env: Any, policy: Any, steps: int) -> Iterator[torch.Tensor]:
    """Yields the world's picture while a policy plays, for one episode at most."""
    data = env.reset()
    for step in range(steps):
        yield env.render()
        data["is_init"] = torch.tensor([step == 0])
        remembered = policy(data).pop("next", {})
        data = env.step_mdp(env.step(data)).update(remembered)
        if data["done"].item():
            return


def _positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not (
        isinstance(value, numbers.Real) and 0 < float(value) < math.inf
    ):
        raise ValueError(f"{name} must be a number above 0, got {value!r}.")
    return float(value)


def _checked_goal(minutes: Any, frames: Any) -> dict[str, float]:
    if minutes is not None and frames is not None:
        raise ValueError("Pass minutes or frames, but not both.")
    if frames is not None:
        return {"frames": _checks.integer("frames", frames, minimum=1)}
    return {} if minutes is None else {"minutes": _positive("minutes", minutes)}


def _column_and_end(goal: Mapping[str, float]) -> tuple[str, float]:
    return ("frames", goal["frames"]) if "frames" in goal else ("seconds", 60 * goal["minutes"])


def _goal_to_store(given: Any, stored: Any, latest: Mapping[str, float]) -> Any:
    """A goal that the run has passed does not replace its own, which a later resume finishes."""
    column, end = _column_and_end(given)
    if latest[column] < end or given == stored:
        return given
    warnings.warn(
        f"Nothing is trained: the run has {latest['frames']:,.0f} frames and "
        f"{latest['seconds'] / 60:.1f} minutes already. Frames and minutes count the whole run.",
        stacklevel=3,
    )
    return stored


@contextlib.contextmanager
def _seeded_torch(seed: int, threads: int, device: torch.device) -> Iterator[None]:
    """The caller gets torch's generators, threads and dtype back as they were."""
    before, dtype = torch.get_num_threads(), torch.get_default_dtype()
    if device.type == "cpu":  # Resuming sets the generators of the GPUs that are in use.
        kind, count = "cuda", torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    else:
        kind, count = device.type, torch.get_device_module(device).device_count()
    with torch.random.fork_rng(range(count), device_type=kind), torch.enable_grad():
        (torch.default_generator if device.type == "cpu" else torch).manual_seed(seed)
        torch.set_num_threads(threads)
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_num_threads(before)
            torch.set_default_dtype(dtype)


@contextlib.contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Notes the first Ctrl-C or SIGTERM, so that a batch can end. A second acts at once."""
    noted, before = threading.Event(), dict[Any, Any]()

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def note(*_: Any) -> None:
        noted.set()
        restore()

    if threading.current_thread() is threading.main_thread():
        before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield noted
    finally:
        restore()
