"""Writes frames to GIF and MP4 files."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from torchrl_envs_ext import _checks


def check_video_path(path: str | os.PathLike[str]) -> Path:
    """Fails now, and not after a long run, if no video can be written to `path`."""
    path = Path(path)
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise ValueError(f"A video's name must end in .gif or .mp4, got {str(path)!r}.")
    if path.suffix.lower() == ".mp4":
        _checks.require("imageio_ffmpeg", "video")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_video(
    path: str | os.PathLike[str], frames: Iterable[Any], *, fps: float = 10, scale: int = 1
) -> Path:
    """Writes uint8 pictures of shape (height, width, 3) as a GIF or an MP4.

    Args:
        path: The file; its ending chooses the format. MP4 needs the `video` extra.
        frames: Tensors or arrays, or one of them with time first.
        fps: Frames per second.
        scale: Enlarges each pixel to a square of this side.
    """
    path = check_video_path(path)
    scale = _checks.integer("scale", scale, minimum=1)
    pictures = (_picture(frame).repeat(scale, 0).repeat(scale, 1) for frame in frames)
    first = next(pictures, None)
    if first is None:
        raise ValueError("There are no frames to write.")
    if path.suffix.lower() == ".gif":
        Image.fromarray(first).save(
            path,
            save_all=True,
            append_images=map(Image.fromarray, pictures),
            duration=1000 / fps,
            loop=0,
        )
        return path
    ffmpeg = _checks.require("imageio_ffmpeg", "video")
    writer = ffmpeg.write_frames(
        str(path), first.shape[1::-1], fps=fps, macro_block_size=2, ffmpeg_log_level="error"
    )
    try:
        writer.send(None)
        writer.send(first)
        for picture in pictures:
            writer.send(picture)
    finally:
        writer.close()
    return path


def _picture(frame: Any) -> np.ndarray:
    array = frame.numpy(force=True) if hasattr(frame, "numpy") else np.asarray(frame)
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3:
        raise ValueError(
            f"A frame must be uint8 with shape (height, width, 3), got {array.dtype} {array.shape}."
        )
    return array
