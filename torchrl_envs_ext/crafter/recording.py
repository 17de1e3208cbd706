"""Keeps one episode while it is played, and writes it when it ends."""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from torchrl_envs_ext.crafter.game import CrafterGame, Frame
from torchrl_envs_ext.crafter.recorder import ACHIEVEMENT, STATS, VERSION, CrafterRecorder
from torchrl_envs_ext.protocol import Ending
from torchrl_envs_ext.video import write_video


class Recording:
    """Holds frames and not pictures, which would take gigabytes in a long video."""

    def __init__(
        self,
        recorder: CrafterRecorder,
        paint: Callable[[Frame, tuple[int, int]], np.ndarray],
        size: tuple[int, int],
    ) -> None:
        self._recorder, self._paint, self._size = recorder, paint, size
        self._frames: list[Frame] = []
        self._steps: list[dict[str, Any]] = []
        self._return = 0.0

    def add(self, game: CrafterGame, action: int, reward: float) -> None:
        """Adds the game's present frame, with the action and reward that led to it."""
        self._last, self._achievements = game.frame, game.player.achievements
        self._return += reward
        if self._recorder.video or self._recorder.episodes:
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
        recorder, last = self._recorder, self._last
        unlocked = sum(count > 0 for count in self._achievements.values())
        name = f"{time.strftime('%Y%m%dT%H%M%S')}-{secrets.token_hex(4)}"
        name += f"-ach{unlocked}-len{last.step}"
        recorder.directory.mkdir(parents=True, exist_ok=True)
        if recorder.episodes:
            arrays: dict[str, Any] = {k: [step[k] for step in self._steps] for k in self._steps[0]}
            arrays["pixels"] = [self._paint(frame, self._size) for frame in self._frames]
            np.savez_compressed(recorder.directory / f"{name}.npz", version=VERSION, **arrays)
        if recorder.video:
            pictures = (self._paint(frame, recorder.video_size) for frame in self._frames)
            write_video(recorder.directory / f"{name}.{recorder.video}", pictures)
        stats = {
            "version": VERSION,
            "name": name,
            "seed": last.seed,
            "length": last.step,
            "reward": round(self._return, 1),
            "terminated": bool(ending & Ending.TERMINATED),
            **{ACHIEVEMENT + key: count for key, count in self._achievements.items()},
        }
        # One unbuffered append, so that the lines of several workers never mix.
        with (recorder.directory / STATS).open("ab", buffering=0) as file:
            file.write(f"{json.dumps(stats)}\n".encode())
