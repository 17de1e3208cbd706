"""Lets TorchRL's `VideoRecorder` write GIF and MP4 without torchcodec or torchvision."""

from __future__ import annotations

import collections
import os
from pathlib import Path

import torch
from torchrl.record import CSVLogger

from torchrl_envs_ext import _checks
from torchrl_envs_ext.video import check_video_path, write_video

__all__ = ["VideoLogger"]


class VideoLogger(CSVLogger):
    """A `CSVLogger` whose videos go to `log_dir/exp_name/videos/{name}_{step}.{video_format}`.

    Args:
        exp_name: The run's folder.
        log_dir: The folder that holds it.
        video_format: "gif", or "mp4", which needs the `video` extra.
        video_fps: Frames per second, unless the recorder has its own.
        scale: Enlarges each pixel to a square of this side.
    """

    def __init__(
        self,
        exp_name: str,
        log_dir: str | os.PathLike[str] = "csv_logs",
        video_format: str = "gif",
        video_fps: int = 10,
        *,
        scale: int = 1,
    ) -> None:
        _checks.one_of("video_format", video_format, ("gif", "mp4"))
        _checks.integer("video_fps", video_fps, minimum=1)
        self._scale = _checks.integer("scale", scale, minimum=1)
        self._folder = Path(log_dir, exp_name, "videos")
        self._written: collections.Counter[str] = collections.Counter()
        check_video_path(self._folder / f"video.{video_format}")
        super().__init__(exp_name, os.fspath(log_dir), video_format, video_fps)

    def log_video(
        self, name: str, video: torch.Tensor, step: int | None = None, fps: float | None = None
    ) -> None:
        """Writes a uint8 video of shape (clips, time, 3, height, width), clip after clip."""
        if video.ndim != 5 or video.shape[2] != 3:
            raise ValueError(
                f"A video's shape is (clips, time, 3, height, width), got {tuple(video.shape)}."
            )
        path = self._folder / f"{name}_{self._written[name] if step is None else step}"
        frames = video.flatten(0, 1).permute(0, 2, 3, 1)
        write_video(
            f"{path}.{self.video_format}", frames, fps=fps or self.video_fps, scale=self._scale
        )
        self._written[name] += 1
