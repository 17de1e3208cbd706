"""The render modes: a picture as it is, as text for a terminal, or in a window."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np
from PIL import Image

from torchrl_envs_ext import _checks

MODES = ("human", "ansi", "rgb_array")
METADATA: dict[str, Any] = {"render_modes": list(MODES), "render_fps": 10}
_CHARACTER = 4, 8  # In pixels, so that a cell of 8 by 8 is two characters, and square.
_LONGEST_SIDE = 800


def check_mode(name: str, mode: str | None) -> None:
    if mode is not None and _checks.one_of(name, mode, MODES) == "human":
        _checks.require("pygame", "window")


def as_ansi(picture: np.ndarray) -> str:
    """Returns lines of half blocks in 24-bit colour. Each half is the mean of its pixels."""
    columns = math.ceil(picture.shape[1] / _CHARACTER[0])
    lines = math.ceil(picture.shape[0] / _CHARACTER[1])
    small = np.asarray(Image.fromarray(picture).resize((columns, 2 * lines), Image.Resampling.BOX))
    block = "\x1b[38;2;{};{};{};48;2;{};{};{}m\N{UPPER HALF BLOCK}".format
    return "\n".join(
        "".join(block(*colours) for colours in line) + "\x1b[0m"
        for line in np.concatenate([small[::2], small[1::2]], axis=-1).tolist()
    )


class Screen:
    """Presents pictures. The envs of a process share one window, since pygame has one display."""

    def __init__(self) -> None:
        self._clock: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Screen, ()  # A copy has opened no window.

    def present(self, picture: np.ndarray, mode: str, fps: float) -> np.ndarray | str | None:
        """Returns what `render` does in that mode."""
        if mode == "human":
            self._show(picture, fps)
            return None
        return as_ansi(picture) if mode == "ansi" else picture

    def _show(self, picture: np.ndarray, fps: float) -> None:
        import pygame

        scale = max(_LONGEST_SIDE // max(picture.shape), 1)
        size = picture.shape[1] * scale, picture.shape[0] * scale
        window = pygame.display.get_surface()
        if window is None or window.get_size() != size:
            window = _open_window(size)
        self._clock = self._clock or pygame.time.Clock()
        self._clock.tick(fps)
        surface = pygame.surfarray.make_surface(picture.swapaxes(0, 1))
        window.blit(pygame.transform.scale(surface, size), (0, 0))
        pygame.event.pump()  # Keeps the window responsive, and leaves the events to the caller.
        pygame.display.flip()

    def close(self) -> None:
        if self._clock is not None:
            import pygame

            self._clock = None
            pygame.display.quit()


def _open_window(size: tuple[int, int]) -> Any:
    import pygame

    advice = 'Without a display, use the mode "rgb_array" or "ansi".'
    try:
        pygame.display.init()
        window = pygame.display.set_mode(size)
    except pygame.error as error:
        raise RuntimeError(f"No window could be opened: {error}. {advice}") from error
    if pygame.display.get_driver() == "offscreen":  # What SDL falls back on, in silence.
        warnings.warn(f"The window is off screen. {advice}", RuntimeWarning, stacklevel=2)
    pygame.display.set_caption("torchrl_envs_ext")
    return window
