"""MetaDrive without the bookkeeping of its traffic that no driver and no observation reads.

Episodes stay the same, bit for bit. Importing this module imports MetaDrive.
"""

from __future__ import annotations

import functools
from typing import Any

from metadrive import MetaDriveEnv
from metadrive.constants import RENDER_MODE_NONE
from metadrive.manager.traffic_manager import PGTrafficManager


def _no_checkpoint_info(**_: Any) -> tuple[float, float, None]:
    return 0.0, 0.0, None


class _LeanTraffic(PGTrafficManager):
    def spawn_object(self, *args: Any, **kwargs: Any) -> Any:
        vehicle = super().spawn_object(*args, **kwargs)
        navigation = vehicle.navigation
        # Its driver needs its lane and route; not its contacts, fuel or navigation features.
        navigation._get_info_for_checkpoint = _no_checkpoint_info
        vehicle.after_step = functools.partial(navigation.update_localization, vehicle)
        return vehicle


class LeanEnv(MetaDriveEnv):
    def setup_engine(self) -> None:
        super().setup_engine()
        if self.config["_render_mode"] == RENDER_MODE_NONE and not self.config["record_episode"]:
            self.engine.update_manager("traffic_manager", _LeanTraffic())
