"""Saves one video per episode."""

from __future__ import annotations

import itertools
import os
from pathlib import Path

import numpy as np

from torchrl_envs_ext import _checks
from torchrl_envs_ext.protocol import Episode
from torchrl_envs_ext.video import check_video_path, write_video


class Replay:
    """Collects an episode's pictures, and writes them to a file of its own."""

    def __init__(self, folder: str | os.PathLike[str], video_format: str) -> None:
        self._format = _checks.one_of("replay_format", video_format, ("gif", "mp4"))
        self._folder = Path(folder).expanduser().absolute()
        check_video_path(self._folder / f"episode.{self._format}")
        self._frames: list[np.ndarray] = []

    def start(self, episode: Episode, fps: float) -> None:
        self._stem, self._fps = f"seed{episode.stream}-episode{episode.index:05}", fps

    def add(self, picture: np.ndarray) -> None:
        self._frames.append(np.array(picture))

    def save(self) -> None:
        """Writes the episode so far, unless it had no step."""
        frames, self._frames = self._frames, []
        if len(frames) < 2:
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        for copy in itertools.count(1):
            path = self._folder / f"{self._stem}{f'-{copy}' if copy > 1 else ''}.{self._format}"
            try:
                path.touch(exist_ok=False)  # Claims the name against earlier runs and other rows.
            except FileExistsError:
                continue
            try:
                write_video(path, frames, fps=self._fps)
            except BaseException:
                path.unlink(missing_ok=True)
                raise
            return
