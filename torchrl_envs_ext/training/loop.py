"""One process's way through a run: to its goal, or to Ctrl-C."""

from __future__ import annotations

import contextlib
import json
import math
import signal
import statistics
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from tqdm.auto import tqdm

from torchrl_envs_ext import _pieces
from torchrl_envs_ext.training.arguments import RunArguments
from torchrl_envs_ext.training.folder import RunFolder, SavedRun
from torchrl_envs_ext.training.peers import Peers
from torchrl_envs_ext.training.tables import EPISODE_COLUMNS, RunTables
from torchrl_envs_ext.training.trainer import Trainer
from torchrl_envs_ext.training.worlds import Worlds
from torchrl_envs_ext.video import write_video

_USUAL_GOAL = {"minutes": 10.0}


class RunOptions(NamedTuple):
    """The arguments of `train` that all its processes need, and that a resumed run may change."""

    goal: Mapping[str, float]
    device: torch.device
    threads: int
    compile: bool
    save_every: float


class RunLoop(contextlib.ExitStack):
    """Builds the worlds when it is entered, so that a bad game is refused before anything else.

    Attributes:
        interrupted: Whether a signal to any of the processes ended the run.
    """

    interrupted = False

    def __init__(
        self, arguments: RunArguments, saved: SavedRun | None, options: RunOptions, peers: Peers
    ) -> None:
        super().__init__()
        self._arguments, self._saved, self._options, self._peers = arguments, saved, options, peers

    def __enter__(self) -> RunLoop:
        options, peers, device = self._options, self._peers, self._options.device
        if self._arguments.settings.processes > 1 and device.type == "cuda":
            index = peers.local_rank + (device.index or 0)
            device = torch.device("cuda", index % torch.cuda.device_count())
        with contextlib.ExitStack() as stack:
            stack.enter_context(
                _seeded_torch(self._arguments.settings.seed, options.threads, device)
            )
            tiles = self._saved and self._saved.has_tiles
            self._worlds = Worlds(self._arguments, device, options.threads, peers.rank, tiles)
            stack.callback(self._worlds.close)
            self.push(stack.pop_all())
        return self

    def run(
        self,
        peers: Peers,
        folder: RunFolder | None = None,
        logger: Any = None,
        progress: bool = False,
        video_steps: int = 0,
    ) -> None:
        """Only the first process has a folder, and writes anything."""
        self._peers, self._folder, arguments, saved = peers, folder, self._arguments, self._saved
        state = saved.state if saved else {}
        self.tables = RunTables(state.get("records"), logger)
        stop_at = self._options.goal or state.get("goal", _USUAL_GOAL)
        self._goal = _goal_to_store(stop_at, state.get("goal"), self.tables.latest)
        like = saved or arguments.start
        channels = like.config["channels"] if like else ()
        self.trainer = Trainer(self._worlds, arguments, peers, self._options.compile, channels)
        if saved:
            self.trainer.load_state_dict(state["trainer"], saved.policies)
        elif folder:
            folder.start()  # Only now, so that a refused run leaves no folder.
        if logger is not None:
            logger.log_hparams(arguments.hyperparameters())
        with _deferred_interrupt() as signalled:
            self._save()  # A folder that cannot be written shows now.
            self._train(stop_at, progress, signalled)
            self._save()
        self.interrupted |= signalled.is_set()
        if folder:
            self.tables.plot(folder.path / "curve.png")
        if folder and video_steps and not self.interrupted:
            with contextlib.closing(self._worlds.single_env()) as world:
                pictures = _pictures(world, self.trainer.policy, video_steps)
                write_video(folder.path / "video.gif", pictures, scale=2)

    def _save(self) -> None:
        trainer = self.trainer.state_dict()
        if self._folder:
            parts = {"recipe": self._arguments.stored, "records": self.tables.state_dict()}
            self._folder.save(
                self.trainer.policy, {"trainer": trainer, "goal": self._goal, **parts}
            )
            self.tables.write(self._folder.path)

    def _train(self, goal: Mapping[str, float], progress: bool, signalled: threading.Event) -> None:
        (column, end), before = _column_and_end(goal), self.tables.latest
        latest, saved_at = before, before["seconds"]
        start, cpu_start = time.monotonic(), time.process_time()
        with tqdm(
            total=end,
            initial=min(latest[column], end),
            bar_format="Training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
            disable=None if progress else True,  # None: only in a terminal.
            mininterval=1,
        ) as bar:
            while latest[column] < end and not self.interrupted:
                reports = self._next_batch(start, cpu_start, signalled)
                self.interrupted = any(each["signalled"] for each in reports)
                latest = {
                    "frames": self.trainer.frames,
                    "seconds": before["seconds"] + reports[0]["seconds"],
                    "cpu_seconds": before["cpu_seconds"] + sum(r["cpu_seconds"] for r in reports),
                    **self._checked_means(reports),
                }
                self.tables.add(latest, [row for each in reports for row in each["episodes"]])
                self.interrupted |= len(reports) == 1 and signalled.is_set()
                reward = f"reward {latest['reward_per_1000']:.1f} in 1,000 steps"
                bar.set_postfix_str(f"{self.trainer.frames:,} frames, {reward}", refresh=False)
                bar.update(min(latest[column], end) - bar.n)
                if latest["seconds"] >= saved_at + self._options.save_every:
                    self._save()
                    saved_at = latest["seconds"]

    def _next_batch(self, start: float, cpu_start: float, signalled: threading.Event) -> list[Any]:
        """Returns each process's report. All then decide alike, from those."""
        metrics, episodes = self.trainer.advance()
        columns = (episodes[name].tolist() for name in EPISODE_COLUMNS)
        report = {
            "metrics": metrics,
            "episodes": list(zip(*columns, strict=True)),
            "checksum": self.trainer.checksum(),
            "seconds": time.monotonic() - start,
            "cpu_seconds": time.process_time() - cpu_start,
            "signalled": signalled.is_set(),
        }
        return [json.loads(each) for each in self._peers.gather(json.dumps(report).encode())]

    def _checked_means(self, reports: list[Any]) -> dict[str, float]:
        metrics, checksums = ([each[name] for each in reports] for name in ("metrics", "checksum"))
        losses = [each[name] for each in metrics for name in ("loss_critic", "entropy")]
        if not all(map(math.isfinite, [*losses, *checksums])):
            pieces = self._arguments.pieces._asdict().items()
            own = "".join(f", the {kind} {_pieces.name_of(each)}" for kind, each in pieces if each)
            raise ValueError(
                f"The losses are no longer finite at {self.trainer.frames:,} frames. Check the "
                f"game's rewards{own}, or start a run with a lower lr. The last checkpoint is "
                "unharmed."
            )
        if len({*checksums}) > 1:
            raise _pieces.fault(
                "algorithm",
                self._arguments.algorithm,
                "left the processes with different weights. Build them from torch's generator "
                "alone, and change them only by `self.optimizer.step()`.",
            )
        names = dict.fromkeys(name for each in metrics for name in each)
        return {n: statistics.fmean(each[n] for each in metrics if n in each) for n in names}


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
        stacklevel=4,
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
