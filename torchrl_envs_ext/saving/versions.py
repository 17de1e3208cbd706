"""The one check of a stored format's version."""

from __future__ import annotations


def check_version(what: object, found: object, newest: int) -> None:
    """Passes every version from 1 to `newest`. `what` names the file or state in the error."""
    if found not in range(1, newest + 1):
        known = "version 1" if newest == 1 else f"versions 1 to {newest}"
        raise ValueError(
            f"{what} has format version {found!r}, and this release reads {known}. "
            "Upgrade torchrl_envs_ext."
        )
