"""A world's sprites and views, as lua/ext/scene.lua reports them."""

from __future__ import annotations

import collections
import dataclasses
import json
import math

import numpy as np

from torchrl_envs_ext.meltingpot.observing.sprites import SpriteList


@dataclasses.dataclass(frozen=True)
class View:
    """What one picture shows."""

    left: int
    right: int
    forward: int
    backward: int
    centered: bool
    follows: bool
    """Whether it moves and turns with a piece."""
    sprite_map: tuple[tuple[str, str], ...]


class Sprites:
    """The engine's sprite slots: 0 is empty, then four per name (N, E, S, W)."""

    def __init__(self, description: bytes, pixels: bytes) -> None:
        facts = json.loads(description)
        self.slots: list[str] = facts["slots"]
        self.first_slot = {name[:-2]: i for i, name in enumerate(self.slots) if i % 4 == 1}
        self.out_of_bounds: str = facts["outOfBounds"]
        self.out_of_view: str = facts["outOfView"]
        layers = facts["layers"] or {}
        self._layers = [list(layers.get(layer, ())) for layer in facts["order"]]
        self._maps = [json.loads(m) or {} for m in facts["maps"]]
        self.versions: dict[int, list[np.ndarray]] = collections.defaultdict(list)
        """Every RGBA image that was written to each slot; the last one counts."""
        self._read_writes(facts["writes"], np.frombuffer(pixels, np.uint8))
        self.size: tuple[int, int] = tuple(facts["writes"][0][1][-3:-1])
        self.images = np.zeros((len(self.slots), *self.size, 4), np.uint8)
        for slot, versions in self.versions.items():
            self.images[slot] = versions[-1]

    def listed(self) -> SpriteList:
        versions = {(self.slots[i][:-2], (i - 1) % 4): v for i, v in self.versions.items()}
        return SpriteList(versions, self._layers, self._maps)

    def _read_writes(self, writes: list[tuple[str, list[int]]], pixels: np.ndarray) -> None:
        # A write reaches every slot whose name continues the given one with a dot.
        reached = collections.defaultdict(list)
        for slot, name in enumerate(self.slots):
            parts = name.split(".")
            for length in range(1, len(parts) + 1):
                reached[".".join(parts[:length])].append(slot)
        start = 0
        for name, shape in writes:
            image = pixels[start : start + math.prod(shape)].reshape(shape)
            start += image.size
            rgba = np.full((*shape[:-1], 4), 255, np.uint8)
            rgba[..., : shape[-1]] = image
            rgba[rgba[..., 3] == 0] = 0  # A colour that cannot be seen says nothing.
            for turn, slot in enumerate(reached[name]):
                self.versions[slot].append(rgba[turn] if rgba.ndim == 4 else rgba)


class Views:
    """The grid's shape, and each picture's view: None if the level draws its own."""

    def __init__(self, description: bytes) -> None:
        facts = json.loads(description)
        self.height, self.width, self.layers = facts["shape"]
        self.torus: bool = facts["torus"]
        self.by_name: dict[str, View | None] = {}
        for view in facts["views"]:
            self.by_name[view["name"]] = None
            if "window" in view:
                left, right, forward, backward = map(int, view["window"])  # As dmlab2d does.
                sprite_map = tuple(sorted((view["spriteMap"] or {}).items()))
                self.by_name[view["name"]] = View(
                    left, right, forward, backward, view["centered"], view["follows"], sprite_map
                )
