"""Writes frames to GIF and MP4 files."""

from __future__ import annotations

import contextlib
import itertools
import numbers
import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from torchrl_envs_ext import _checks
from torchrl_envs_ext._files import replacing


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
    scale = _checks.integer("scale", scale, minimum=1, maximum=64)
    if not (isinstance(fps, numbers.Real) and 0 < float(fps) <= 1000):
        raise ValueError(f"fps must be above 0 and at most 1,000, got {fps!r}.")
    pictures = (_picture(frame).repeat(scale, 0).repeat(scale, 1) for frame in frames)
    first = next(pictures, None)
    if first is None:
        raise ValueError("There are no frames to write.")
    with replacing(path) as partial:
        write = _write_gif if path.suffix.lower() == ".gif" else _write_mp4
        write(partial, first, (_like(first, picture) for picture in pictures), fps)
    return path


def _write_gif(path: Path, first: np.ndarray, rest: Iterable[np.ndarray], fps: float) -> None:
    others = map(Image.fromarray, rest)
    Image.fromarray(first).save(
        path, save_all=True, append_images=others, duration=1000 / fps, loop=0
    )


def _write_mp4(path: Path, first: np.ndarray, rest: Iterable[np.ndarray], fps: float) -> None:
    # imageio_ffmpeg's own writer does not look at how ffmpeg ended.
    height, width, _ = first.shape
    command = [_checks.require("imageio_ffmpeg", "video").get_ffmpeg_exe(), "-v", "error"]
    command += f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {fps} -i -".split()
    command += f"-vf scale={width + width % 2}:{height + height % 2} -vcodec libx264".split()
    command += ["-pix_fmt", "yuv420p", "-crf", "25", f"file:{path}"]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        ffmpeg: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log)
        with contextlib.suppress(BrokenPipeError), ffmpeg:
            for picture in itertools.chain([first], rest):
                ffmpeg.stdin.write(picture.tobytes())
        log.seek(0)
        if ffmpeg.wait():
            raise OSError(
                f"ffmpeg could not write the video (status {ffmpeg.returncode}): {log.read()}"
            )


def _like(first: np.ndarray, picture: np.ndarray) -> np.ndarray:
    if picture.shape != first.shape:
        raise ValueError(f"The frames differ in size: {first.shape[:2]}, then {picture.shape[:2]}.")
    return picture


def _picture(frame: Any) -> np.ndarray:
    array = frame.numpy(force=True) if hasattr(frame, "numpy") else np.asarray(frame)
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3:
        raise ValueError(
            f"A frame must be uint8 with shape (height, width, 3), got {array.dtype} {array.shape}."
        )
    return array
