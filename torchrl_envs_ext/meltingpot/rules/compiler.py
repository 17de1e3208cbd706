"""Finds the C++ compiler. Installing runs this file too, so it imports nothing of the package."""

from __future__ import annotations

import importlib.util
import os
import shlex
import shutil
import sys

# Rewards are doubles, and a fused multiply-add would round them differently.
FLAGS = ["-std=c++20", "-ffp-contract=off"]


def system_compiler() -> list[str] | None:
    """Returns the command in $CXX, or else the first C++ compiler on the path."""
    if chosen := os.environ.get("CXX"):
        return shlex.split(chosen)
    return next(([path] for path in map(shutil.which, ("c++", "g++", "clang++")) if path), None)


def compiler() -> list[str]:
    if found := system_compiler():
        return found
    if importlib.util.find_spec("ziglang") is None:
        raise ImportError("This needs a C++20 compiler. Install one, or run: pip install ziglang")
    return [sys.executable, "-m", "ziglang", "c++", "-mcpu=baseline"]
