"""The window and the keyboard of `torchrl-envs play`."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence

import numpy as np
import pygame

_MOVES = {
    "FORWARD": ("w", "up"),
    "BACKWARD": ("s", "down"),
    "STEP_LEFT": ("a",),
    "STEP_RIGHT": ("d",),
    "TURN_LEFT": ("q", "left"),
    "TURN_RIGHT": ("e", "right"),
}
_OTHER_KEYS = ("space", *"1234567890zxcvbnmfghjklrtyuiop")
_IDLE = "NOOP"
_PANELS = (720, 512), (320, 512)
_MARGIN, _LINE, _COLUMNS = 12, 20, 3


def key_bindings(actions: Sequence[str]) -> dict[int, tuple[str, ...]]:
    """Returns the keys of each action but the idle one, by pygame's names."""
    others = [index for index, name in enumerate(actions) if name not in (*_MOVES, _IDLE)]
    moves = {index: _MOVES[name] for index, name in enumerate(actions) if name in _MOVES}
    return moves | {index: (key,) for index, key in zip(others, _OTHER_KEYS, strict=False)}


@dataclasses.dataclass
class Input:
    """What was pressed since the last frame."""

    action: int
    switches: int = 0
    quits: bool = False


class Console:
    """Shows the world, one player's view and the keys."""

    def __init__(self, title: str, actions: Sequence[str], fps: int) -> None:
        bindings = key_bindings(actions)
        self.help = [f"{' / '.join(keys)}: {actions[index]}" for index, keys in bindings.items()]
        self.help += ["tab: the next player", "escape: stop"]
        self._idle, self._fps = actions.index(_IDLE), fps
        self._lines = -(-len(self.help) // _COLUMNS)
        width = sum(panel[0] for panel in _PANELS) + 3 * _MARGIN
        self._window = _open((width, _PANELS[0][1] + 3 * _MARGIN + (1 + self._lines) * _LINE))
        pygame.display.set_caption(title)
        pygame.font.init()
        self._font, self._clock = pygame.font.Font(None, 22), pygame.time.Clock()
        self._actions = {
            pygame.key.key_code(key): index for index, keys in bindings.items() for key in keys
        }
        self._held: list[int] = []

    def show(self, pictures: Sequence[np.ndarray], status: str) -> None:
        self._window.fill("black")
        left = _MARGIN
        for picture, (width, height) in zip(pictures, _PANELS, strict=True):
            surface = pygame.surfarray.make_surface(picture.swapaxes(0, 1))
            fit = min(width / picture.shape[1], height / picture.shape[0])
            self._window.blit(pygame.transform.scale_by(surface, int(fit) or fit), (left, _MARGIN))
            left += width + _MARGIN
        top = _PANELS[0][1] + 2 * _MARGIN
        self._write(status, "white", _MARGIN, top)
        for number, text in enumerate(self.help):
            column, line = divmod(number, self._lines)
            self._write(text, "gray", _MARGIN + column * left // _COLUMNS, top + (1 + line) * _LINE)
        pygame.display.flip()

    def _write(self, text: str, colour: str, left: int, top: int) -> None:
        self._window.blit(self._font.render(text, True, colour), (left, top))

    def read(self) -> Input:
        """Waits for the frame's time. A key acts once if tapped, and for as long as it is held."""
        self._clock.tick(self._fps)
        given, tapped = Input(self._idle), []
        for event in pygame.event.get():
            pressed = event.key if event.type == pygame.KEYDOWN else None
            given.quits |= event.type == pygame.QUIT or pressed == pygame.K_ESCAPE
            given.switches += pressed == pygame.K_TAB
            if pressed in self._actions:
                tapped.append(event.key)
                self._held.append(event.key)
            elif event.type == pygame.KEYUP:
                self._held = [key for key in self._held if key != event.key]
        if keys := tapped or self._held:
            given.action = self._actions[keys[-1]]
        return given

    def close(self) -> None:
        pygame.display.quit()


def _open(size: tuple[int, int]) -> pygame.Surface:
    try:
        pygame.display.init()
        # Without a display, SDL falls back on a window that nobody sees.
        if pygame.display.get_driver() == "offscreen" and "SDL_VIDEODRIVER" not in os.environ:
            raise pygame.error("there is no display")
        return pygame.display.set_mode(size)
    except pygame.error as error:
        raise OSError(
            f"No window could be opened: {error}. Play on a desktop, or over `ssh -X`; "
            "`torchrl-envs rollout NAME --video FILE` needs no display."
        ) from error
