"""Lets daycare be played without a parent."""

from __future__ import annotations

from collections.abc import Mapping

PARENTLESS = (
    "No player of this daycare is a parent, so a child that starves stays away until the next "
    "episode. Stock plays the same up to the frame when it is due back, and then fails."
)
_NEVER = str(10**9)


def without_returns(flat: Mapping[str, str]) -> dict[str, str]:
    """Returns the settings to change if there is no parent, beside whom a child could come back."""
    ages = {value for key, value in flat.items() if key.endswith(".kwargs.isChild")}
    if ages != {"true"}:
        return {}
    return {
        f"{key.removesuffix('component')}kwargs.framesTillRespawn": _NEVER
        for key, value in flat.items()
        if key.endswith(".component") and value == "AvatarRespawn"
    }
