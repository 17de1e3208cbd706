"""Draws the rows of a batch with Brax's own renderer."""

from __future__ import annotations

from typing import Any

import jax
import mujoco
import numpy as np

from torchrl_envs_ext import _checks

_MOST_PIXELS_A_SIDE = 4096
_NO_OPENGL = (
    "Drawing Brax needs OpenGL, which MuJoCo could not start. Without a display, set "
    "MUJOCO_GL=egl or MUJOCO_GL=osmesa before Python starts."
)


def draw(
    env: Any, pipeline_state: Any, size: int, height: int, width: int, camera: str | None
) -> np.ndarray:
    height = _checks.integer("height", height, minimum=1, maximum=_MOST_PIXELS_A_SIDE)
    width = _checks.integer("width", width, minimum=1, maximum=_MOST_PIXELS_A_SIDE)
    if getattr(getattr(env, "sys", None), "mj_model", None) is None:
        raise RuntimeError(f"{type(env.unwrapped).__name__} has no MuJoCo model to draw.")
    if not hasattr(mujoco, "GLContext"):
        raise RuntimeError(_NO_OPENGL)
    host = jax.device_get(pipeline_state)
    states = [jax.tree.map(lambda leaf, row=row: leaf[row], host) for row in range(size)]
    try:
        return np.stack(env.render(states, height=height, width=width, camera=camera))
    except mujoco.FatalError as error:
        raise RuntimeError(_NO_OPENGL) from error
