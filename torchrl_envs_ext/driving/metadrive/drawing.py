"""Top-down pictures of a scene, with the ego in the middle and facing up."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

from torchrl_envs_ext.driving.metadrive.surroundings import (
    BROKEN,
    SOLID,
    YELLOW,
    Surroundings,
    to_ego_frame,
)

CHANNELS = ("road", "route", "lines", "others", "ego")
_SUBPIXEL_BITS = 4
_CORNERS = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]]) / 2
_GRASS, _ASPHALT, _ROUTE = (214, 226, 204), (122, 126, 132), (84, 92, 108)
_WHITE, _AMBER, _OTHERS, _EGO = (245, 245, 245), (250, 200, 40), (86, 180, 233), (230, 90, 40)


class _Canvas:
    """The part of a scene that a square picture shows, in its pixel coordinates."""

    def __init__(self, scene: Surroundings, size: int, distance: float, line_type: int) -> None:
        self._scene, self._size, self._line_type = scene, size, line_type
        self._scale = size / (2 * distance)
        reach = distance * 2**0.5 + 6  # To the corners, and half a truck beyond.
        pieces = scene.road.near(scene.ego[:2], reach)
        self._edges = edges = self._pixels(scene.road.edges[pieces])
        self._kinds = scene.road.line_kinds[pieces]
        self.lanes = np.concatenate([edges[:, 0], edges[:, 1, ::-1]], axis=1)
        self.route = self.lanes[scene.on_route[pieces]]
        self.others = scene.others_near(reach)

    def _pixels(self, points: np.ndarray) -> np.ndarray:
        ahead_left = to_ego_frame(points, self._scene.ego)
        pixels = (self._size - 1) / 2 - ahead_left[..., ::-1] * self._scale
        return np.rint(pixels * 2**_SUBPIXEL_BITS).astype(np.int32, order="C")

    def boxes(self, objects: Any, time: int) -> np.ndarray:
        """Returns the outlines of the objects that existed at that index of the history."""
        scene = self._scene
        objects = np.compress(scene.seen[objects, time], objects)
        poses = scene.poses[objects, time]
        corners = _CORNERS * scene.sizes[objects, None]
        turned = (corners[..., 0] + 1j * corners[..., 1]) * np.exp(1j * poses[:, 2:3])
        return self._pixels(poses[:, None, :2] + np.stack([turned.real, turned.imag], axis=-1))

    def lines(self, kind: int) -> np.ndarray:
        return self._edges[self._kinds == kind]

    def dashes(self) -> np.ndarray:
        # Left edges only: a neighbour's dashes on the same line would fill the gaps.
        lines = self._edges[self._kinds[:, 0] == BROKEN, 0]
        return np.concatenate([lines[:, i : i + 2] for i in range(0, lines.shape[1] - 1, 3)])

    def fill(self, image: np.ndarray, polygons: np.ndarray, colour: Any) -> None:
        for polygon in polygons:  # In one call, overlaps would cancel out.
            cv2.fillPoly(image, [polygon], colour, cv2.LINE_8, _SUBPIXEL_BITS)

    def stroke(self, image: np.ndarray, lines: np.ndarray, colour: Any) -> None:
        cv2.polylines(image, list(lines), False, colour, 1, self._line_type, _SUBPIXEL_BITS)


def birdeye(scene: Surroundings, distance: float, out: np.ndarray) -> None:
    """Fills `out`, a float32 array of shape (len(CHANNELS), size, size)."""
    canvas = _Canvas(scene, out.shape[-1], distance, cv2.LINE_8)
    out.fill(0)
    road, route, lines, others, ego = out
    canvas.fill(road, canvas.lanes, 1.0)
    canvas.fill(route, canvas.route, 1.0)
    for kind, value in ((BROKEN, 0.5), (SOLID, 1.0), (YELLOW, 1.0)):
        canvas.stroke(lines, canvas.lines(kind), value)
    history = scene.seen.shape[1]
    for time in sorted({0, history // 2, history - 1}):
        canvas.fill(others, canvas.boxes(canvas.others, time), (time + 1) / history)
        canvas.fill(ego, canvas.boxes([0], time), (time + 1) / history)


def picture(scene: Surroundings, size: int, distance: float) -> np.ndarray:
    """Returns a uint8 RGB picture of shape (size, size, 3)."""
    canvas = _Canvas(scene, size, distance, cv2.LINE_AA)
    image = np.full((size, size, 3), _GRASS, np.uint8)
    canvas.fill(image, canvas.lanes, _ASPHALT)
    canvas.fill(image, canvas.route, _ROUTE)
    canvas.stroke(image, canvas.dashes(), _WHITE)
    canvas.stroke(image, canvas.lines(SOLID), _WHITE)
    canvas.stroke(image, canvas.lines(YELLOW), _AMBER)
    canvas.fill(image, canvas.boxes(canvas.others, -1), _OTHERS)
    canvas.fill(image, canvas.boxes([0], -1), _EGO)
    return image
