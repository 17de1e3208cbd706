"""Keeps one episode while it is played, and writes it when it ends."""

from __future__ import annotations

import contextlib
import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from torchrl_envs_ext import _files
from torchrl_envs_ext.crafter import stats
from torchrl_envs_ext.crafter.game import CrafterGame, Sight
from torchrl_envs_ext.crafter.recorder import CrafterRecorder
from torchrl_envs_ext.protocol import Ending
from torchrl_envs_ext.video import write_video

_MOST_LOGGED_FRAMES = 500


class EpisodeLog:
    """Holds frames and not pictures, which would take gigabytes in a long video."""

    def __init__(
        self,
        recorder: CrafterRecorder,
        paint: Callable[[Sight, tuple[int, int]], np.ndarray],
        size: tuple[int, int],
    ) -> None:
        self._recorder, self._paint, self._size = recorder, paint, size
        self._frames: list[Sight] = []
        self._steps: list[dict[str, Any]] = []
        self._return = 0.0

    def add(self, game: CrafterGame, action: int, reward: float) -> None:
        """Adds the game's present frame, with the action and reward that led to it."""
        self._last, self._achievements = game.frame, game.player.achievements
        self._return += reward
        if self._recorder.video or self._recorder.episodes or self._recorder.log_videos:
            self._frames.append(game.frame)
        if self._recorder.episodes:
            self._steps.append(
                {
                    "action": action,
                    "reward": np.float32(reward),
                    "inventory": list(game.frame.inventory.values()),
                    "achievements": list(self._achievements.values()),
                    "position": game.player.pos.tolist(),
                }
            )

    def save(self, ending: Ending) -> None:
        """Writes every file that it can, and then raises if one failed."""
        recorder, last = self._recorder, self._last
        unlocked = sum(count > 0 for count in self._achievements.values())
        name = f"{time.strftime('%Y%m%dT%H%M%S')}-{secrets.token_hex(4)}"
        name += f"-ach{unlocked}-len{last.step}"
        self.stats = {
            "version": stats.VERSION,
            "name": name,
            "seed": last.seed,
            "length": last.step,
            "reward": round(self._return, 1),
            "terminated": bool(ending & Ending.TERMINATED),
            **{stats.ACHIEVEMENT + key: count for key, count in self._achievements.items()},
        }
        folder = recorder.directory
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as writes:  # Last in, first out: a line follows its files.
            writes.callback(stats.append, folder / stats.STATS, self.stats)
            if recorder.video:
                pictures = (self._paint(frame, recorder.video_size) for frame in self._frames)
                writes.callback(write_video, folder / f"{name}.{recorder.video}", pictures)
            if recorder.episodes:
                writes.callback(self._write_arrays, folder / f"{name}.npz")

    def _write_arrays(self, path: Path) -> None:
        arrays: dict[str, Any] = {k: [step[k] for step in self._steps] for k in self._steps[0]}
        arrays["pixels"] = [self._paint(frame, self._size) for frame in self._frames]
        with _files.replacing(path) as partial:
            np.savez_compressed(partial, version=stats.VERSION, **arrays)

    def clip(self) -> np.ndarray:
        """Returns the video for a logger, which takes it whole: a long one skips frames."""
        count = len(self._frames)
        chosen = np.linspace(0, count - 1, min(count, _MOST_LOGGED_FRAMES)).round().astype(int)
        return np.array([self._paint(self._frames[i], self._recorder.video_size) for i in chosen])
