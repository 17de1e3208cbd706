"""Builds the native engine and decides the dependencies. The rest is in pyproject.toml.

dmlab2d is published only as wheels, so requiring it where none fits would stop the whole
install. A marker covers the machine that a wheel of ours is carried to, but cannot see the
version of glibc or macOS: that is checked here, on the machine that builds.
"""

import os
import runpy
import tomllib
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

LUA_ENGINE = (
    "dmlab2d>=1.0.0; (sys_platform == 'linux' or sys_platform == 'darwin')"
    " and platform_machine in 'x86_64 aarch64 arm64'"
    " and python_version < '3.15' and platform_python_implementation == 'CPython'"
)

here = Path(__file__).parent
settings = tomllib.loads((here / "pyproject.toml").read_text(encoding="utf-8"))
dependencies = settings["tool"]["torchrl_envs_ext"]["dependencies"]
obstacle = runpy.run_path(str(here / "torchrl_envs_ext/meltingpot/stock/wheels.py"))["obstacle"]
# cibuildwheel builds on an old glibc, for the platforms that dmlab2d has.
if os.environ.get("CIBUILDWHEEL") or not obstacle():
    dependencies.append(LUA_ENGINE)

toolchain = runpy.run_path(str(here / "engine/toolchain.py"))


class BuildEngine(build_ext):
    def build_extension(self, extension: Extension) -> None:
        toolchain["build_extension"](Path(self.get_ext_fullpath(extension.name)))


engine = Extension("torchrl_envs_ext._engine", sources=[])
setup(
    install_requires=dependencies,
    setup_requires=[] if toolchain["system_compiler"]() else ["ziglang>=0.14"],
    # On Windows the package installs for its other simulators.
    ext_modules=[engine] if os.name == "posix" else [],
    cmdclass={"build_ext": BuildEngine},
)
