"""Where dmlab2d, Melting Pot's engine, has a wheel. setup.py runs this file on its own."""

from __future__ import annotations

import platform

PLATFORMS = (
    "CPython 3.11 to 3.14 on Linux with glibc 2.35 or later and on macOS 15 or later, "
    "x86_64 and arm64"
)


def obstacle() -> str | None:
    """Names what about this platform rules out every dmlab2d wheel."""
    system, python = platform.system(), platform.python_version()
    if platform.python_implementation() != "CPython" or _release(python) > (3, 14):
        return f"{platform.python_implementation()} {python}"
    if system not in ("Linux", "Darwin"):
        return system
    if platform.machine() not in ("x86_64", "aarch64", "arm64"):
        return f"{system} on {platform.machine()}"
    if system == "Darwin":
        release = platform.mac_ver()[0]
        return f"macOS {release}" if _release(release) < (15,) else None
    libc, release = platform.libc_ver()
    if libc != "glibc":
        return "Linux without glibc"
    return f"glibc {release}" if _release(release) < (2, 35) else None


def _release(text: str) -> tuple[int, ...]:
    return tuple(int(part) for part in text.split(".")[:2] if part.isdigit())
