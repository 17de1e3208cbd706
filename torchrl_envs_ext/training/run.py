"""`train`: a run's folder, its end, and Ctrl-C."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import numbers
import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm

from torchrl_envs_ext import _checks
from torchrl_envs_ext.policies.checkpoint import TRAINING_FORMAT, load_policy, save_policy
from torchrl_envs_ext.saving.versions import check_version
from torchrl_envs_ext.training.recipe import Recipe
from torchrl_envs_ext.training.records import Records, film
from torchrl_envs_ext.training.trainer import Trainer
from torchrl_envs_ext.video import write_video

__all__ = ["TrainingRun", "train"]

VERSION = 1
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
        out: The run's folder.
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
        progress: Whether to show a progress bar.
        **options: `seed` and the other fields of `TrainingSettings`; and the arguments of
            `MeltingpotEnv` that change the game, or choose its engine and workers.
    """
    if out is None:
        raise TypeError("train() needs `out`, the run's folder.")
    path, goal = Path(out, "checkpoint.pt"), _goal(minutes, frames)
    threads = _checks.integer("threads", threads, minimum=1)
    video_steps = _checks.integer("video_steps", video_steps, minimum=0)
    save_every, compile = _positive("save_every", save_every), _checks.flag("compile", compile)
    progress = _checks.flag("progress", progress)
    if logger is not None and not hasattr(logger, "log_scalar"):
        raise TypeError(f"logger must be a TorchRL logger, such as a CSVLogger; got {logger!r}.")
    earlier, state = _open(path, _checks.flag("resume", resume))
    recipe = Recipe(substrate, shaping, options, state.get("recipe"))
    records = Records(state.get("records"), logger)
    goal, device = goal or state.get("goal", _USUAL_GOAL), _checks.device(device)

    def save() -> None:
        parts = {"recipe": recipe.saved, "goal": goal, "records": records.state_dict()}
        whole = {
            "format": TRAINING_FORMAT,
            "version": VERSION,
            "trainer": trainer.state_dict(),
            **parts,
        }
        save_policy(path, trainer.policy, whole)
        records.write_tables(path.parent)

    with _own_torch(recipe.settings.seed, threads, device):
        with contextlib.closing(recipe.build(device, threads)) as env:
            trainer = Trainer(env, recipe.settings, compile)
            if state:
                trainer.load_state_dict(state["trainer"], earlier)
            if logger is not None:
                logger.log_hparams(recipe.saved)
            with _deferred_interrupt() as interrupted:
                save()  # A folder that cannot be written shows now.
                due = time.monotonic() + save_every
                for _ in _batches(trainer, records, goal, progress, interrupted):
                    if time.monotonic() >= due:
                        save()
                        due = time.monotonic() + save_every
                save()
        records.plot(path.with_name("curve.png"))
        if interrupted.is_set():
            raise KeyboardInterrupt(f"{path} is saved, at {trainer.frames:,} frames.")
        if video_steps:
            with contextlib.closing(recipe.build_one(device)) as world:
                write_video(
                    path.with_name("video.gif"), film(world, trainer.policy, video_steps), scale=2
                )
    return TrainingRun(trainer.policy, path, *records.tables())


def _batches(
    trainer: Trainer,
    records: Records,
    goal: Mapping[str, float],
    progress: bool,
    stop: threading.Event,
) -> Iterator[None]:
    """Yields after each batch."""
    column, end = (
        ("frames", goal["frames"]) if "frames" in goal else ("seconds", 60 * goal["minutes"])
    )
    latest = records.latest
    start, cpu_start = (
        time.monotonic() - latest["seconds"],
        time.process_time() - latest["cpu_seconds"],
    )
    form = "Training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(
        total=end,
        initial=min(latest[column], end),
        bar_format=form,
        disable=not progress,
        mininterval=1,
    ) as bar:
        while latest[column] < end and not stop.is_set():
            figures, episodes = trainer.advance()
            clocks = {
                "seconds": time.monotonic() - start,
                "cpu_seconds": time.process_time() - cpu_start,
            }
            latest = {"frames": trainer.frames, **clocks, **figures}
            records.add(latest, episodes)
            text = (
                f"{trainer.frames:,} frames, reward {figures['reward_per_1000']:.1f} in 1,000 steps"
            )
            bar.set_postfix_str(text, refresh=False)
            bar.update(min(latest[column], end) - bar.n)
            yield


def _positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not (
        isinstance(value, numbers.Real) and 0 < float(value) < math.inf
    ):
        raise ValueError(f"{name} must be a number above 0, got {value!r}.")
    return float(value)


def _goal(minutes: Any, frames: Any) -> dict[str, float]:
    if minutes is not None and frames is not None:
        raise ValueError("Pass minutes or frames, but not both.")
    if frames is not None:
        return {"frames": _checks.integer("frames", frames, minimum=1)}
    return {} if minutes is None else {"minutes": _positive("minutes", minutes)}


def _open(path: Path, resume: bool) -> tuple[Any, Mapping[str, Any]]:
    """Returns the policy and the state to go on from, if any."""
    if not resume:
        if path.exists():
            raise FileExistsError(f"{path} exists. Resume that run, or choose another folder.")
        return None, {}
    if not path.exists():
        raise FileNotFoundError(f"There is no {path} to resume. Check the folder, or start anew.")
    policy = load_policy(path)
    state = policy.training_state
    if not isinstance(state, Mapping) or state.get("format") != TRAINING_FORMAT:
        raise ValueError(
            f"{path} was not written by train. Resume it with the program that wrote it."
        )
    check_version(f"The training state in {path}", state["version"], VERSION)
    return policy, state


@contextlib.contextmanager
def _own_torch(seed: int, threads: int, device: torch.device) -> Iterator[None]:
    """The caller gets torch's generators, threads and dtype back as they were."""
    before, dtype = torch.get_num_threads(), torch.get_default_dtype()
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(gpus), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        if device.type != "cpu":
            torch.manual_seed(seed)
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
