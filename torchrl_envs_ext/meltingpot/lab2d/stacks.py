"""What a stack of sprites looks like, and the ids that say no more than that."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from torchrl_envs_ext.meltingpot.substrate import check_sprite_size, warn_of_unknown_sprite
from torchrl_envs_ext.tiles.atlas import Atlas


def _composite(sprites: Iterable[np.ndarray], size: tuple[int, ...]) -> np.ndarray:
    """Blends RGBA sprites over black, from the bottom up, as the engine does."""
    picture = np.zeros((*size, 3), np.uint16)
    for sprite in sprites:
        alpha = sprite[..., 3:].astype(np.uint16)
        picture = (picture * (255 - alpha) + sprite[..., :3] * alpha + 127) // 255
    return picture.astype(np.uint8)


class StackCanonicalizer:
    """Rewrites stacks so that they tell nothing that their pixels do not."""

    def __init__(self, atlas: Atlas) -> None:
        self.atlas = atlas
        self._ids = {sprite.tobytes(): i for i, sprite in enumerate(atlas.sprites)}
        self._words = atlas.sprites.view(np.uint32).reshape(len(atlas.sprites), -1)
        self._opaque = atlas.sprites[..., 3].reshape(len(atlas.sprites), -1) == 255

    def ids(self, sprites: Iterable[np.ndarray]) -> list[int]:
        """Returns a cell's tile ids, padded with zeros to the atlas's depth."""
        try:
            stack = [self._ids[sprite.tobytes()] for sprite in sprites]
        except KeyError:
            raise RuntimeError(
                "The level shows a sprite that it did not have when its tiles were listed, so "
                'tile ids would change meaning. Use observations="rgb" for this level.'
            ) from None
        stack = self._lowest_lookalikes(self._visible(stack))
        if len(stack) > self.atlas.depth:
            raise RuntimeError(
                f"A cell shows {len(stack)} sprites, more than its layers allow. "
                'Use observations="rgb" for this level.'
            )
        return stack + [0] * (self.atlas.depth - len(stack))

    def _draw(self, stack: list[int]) -> bytes:
        sprites = self.atlas.sprites
        return _composite(sprites[stack], sprites.shape[1:3]).tobytes()

    def _visible(self, stack: list[int]) -> list[int]:
        """Drops each sprite without which the cell would look the same."""
        picture = self._draw(stack)
        for position in reversed(range(len(stack))):
            fewer = stack[:position] + stack[position + 1 :]
            if self._draw(fewer) == picture:
                stack = fewer
        return stack

    def _lowest_lookalikes(self, stack: list[int]) -> list[int]:
        """Gives sprites that differ only where they are covered one and the same id."""
        exposed = np.ones(self._words.shape[1], bool)
        for position in reversed(range(len(stack))):
            words = self._words[:, exposed]
            stack[position] = int((words == words[stack[position]]).all(1).argmax())
            exposed &= ~self._opaque[stack[position]]
        return stack


class StackTranslator(StackCanonicalizer):
    """Lists tiles in a policy's own ids. A sprite that it lacks becomes the most similar."""

    def ids(self, sprites: Iterable[np.ndarray]) -> list[int]:
        return super().ids(map(self._nearest, sprites))

    def _nearest(self, sprite: np.ndarray) -> np.ndarray:
        check_sprite_size(self.atlas, sprite.shape[:2])
        distances = np.square(self.atlas.sprites.astype(np.int64) - sprite).sum((1, 2, 3))
        if distances.min():
            warn_of_unknown_sprite()
        return self.atlas.sprites[distances.argmin()]
