"""The observations that are made from a scene: the raster and the polylines."""

from __future__ import annotations

import numpy as np

from torchrl_envs_ext.driving.metadrive.settings import MetaDriveOptions
from torchrl_envs_ext.driving.metadrive.surroundings import POINTS, Surroundings, to_ego_frame
from torchrl_envs_ext.driving.simulator import SCALAR
from torchrl_envs_ext.protocol import Arrays, Field, Key


def _mask(*shape: int) -> Field:
    return Field(shape, np.bool_, choices=2)


class Birdeye:
    def __init__(self, settings: MetaDriveOptions) -> None:
        from torchrl_envs_ext.driving.metadrive import drawing  # Needs MetaDrive's OpenCV.

        self._draw, self._distance = drawing.birdeye, settings.view_distance
        shape = (len(drawing.CHANNELS), settings.raster_size, settings.raster_size)
        self.fields: dict[Key, Field] = {
            ("birdeye",): Field(shape, np.float32, 0, 1),
            ("speed",): SCALAR,
        }

    def show(self, scene: Surroundings, out: Arrays) -> None:
        self._draw(scene, self._distance, out["birdeye",])
        out["speed",][...] = scene.ego[3]


class Vectorized:
    def __init__(self, settings: MetaDriveOptions) -> None:
        self._settings = settings
        lanes, vehicles, history = settings.max_lanes, settings.max_vehicles, settings.history
        self.fields: dict[Key, Field] = {
            ("lanes",): Field((lanes, POINTS, 2), np.float32),
            ("lanes_mask",): _mask(lanes),
            ("lanes_on_route",): _mask(lanes),
            ("ego",): Field((history, 4), np.float32),
            ("ego_mask",): _mask(history),
            ("vehicles",): Field((vehicles, history, 4), np.float32),
            ("vehicles_mask",): _mask(vehicles, history),
            ("vehicles_size",): Field((vehicles, 2), np.float32),
        }

    def show(self, scene: Surroundings, out: Arrays) -> None:
        settings, ego = self._settings, scene.ego
        pieces = scene.road.near(ego[:2], settings.view_distance)[: settings.max_lanes]
        others = scene.others_near(settings.view_distance)[: settings.max_vehicles]
        objects = np.concatenate([[0], others])
        poses, seen = scene.poses[objects], scene.seen[objects]
        poses[..., :2] = to_ego_frame(poses[..., :2], ego)
        poses[..., 2] = (poses[..., 2] - ego[2] + np.pi) % (2 * np.pi) - np.pi
        poses[~seen] = 0
        values = {
            "lanes": to_ego_frame(scene.road.centres[pieces], ego),
            "lanes_mask": np.ones(len(pieces), np.bool_),
            "lanes_on_route": scene.on_route[pieces],
            "ego": poses[0],
            "ego_mask": seen[0],
            "vehicles": poses[1:],
            "vehicles_mask": seen[1:],
            "vehicles_size": scene.sizes[others],
        }
        for name, value in values.items():
            out[name,][: len(value)] = value
            out[name,][len(value) :] = 0


VIEWS: dict[str, type[Birdeye | Vectorized]] = {"birdeye": Birdeye, "vectorized": Vectorized}
