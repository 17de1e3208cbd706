"""Stock Melting Pot's modules, imported under this name instead of `meltingpot`.

The stock package's `__init__` loads TensorFlow and JAX, which games do not need.
This module stands in for it, so `modules.configs.substrates` is the stock file, and
`sys.modules["meltingpot"]` is left to the user.
"""

from __future__ import annotations

import builtins
import importlib
import io
import pickle
import sys
from importlib import machinery
from types import ModuleType, SimpleNamespace
from typing import Any

from torchrl_envs_ext.meltingpot.stock import source

__path__ = [str(source.root() / "meltingpot")]


# We use the stock builder's steps that edit settings. It and its wrappers import dmlab2d for the
# other steps, and get this in its place: the native engine must work where there is none.
_BUILDING = tuple(f"{__name__}.utils.substrates.{name}" for name in ("builder", "wrappers."))
_NO_ENGINE: Any = SimpleNamespace(
    Environment=object, runfiles_helper=SimpleNamespace(find=str), settings_helper=None
)


def _private(name: str) -> str:
    top, dot, rest = name.partition(".")
    return f"{__name__}{dot}{rest}" if top == "meltingpot" else name


def _import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> ModuleType:
    if name == "dmlab2d" and (globals or {}).get("__name__", "").startswith(_BUILDING):
        return _NO_ENGINE
    private = name if level else _private(name)
    module = builtins.__import__(private, globals, locals, fromlist, level)
    return module if fromlist or private == name else sys.modules[__name__]


class _Loader(machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        module.__dict__["__builtins__"] = {**vars(builtins), "__import__": _import}
        super().exec_module(module)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> machinery.ModuleSpec | None:
        if not name.startswith(f"{__name__}."):
            return None
        spec = machinery.PathFinder.find_spec(name, path)
        if spec is not None and spec.origin is not None:
            spec.loader = _Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, _Finder)


def load(name: str) -> Any:
    """Imports the stock module `meltingpot.<name>`, privately."""
    return importlib.import_module(f"{__name__}.{name}")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("cloudpickle") and name == "subimport":
            return lambda module: importlib.import_module(_private(module))
        return super().find_class(_private(module), name)


def unpickle(data: bytes) -> Any:
    """Unpickles, with references to `meltingpot` turned into private ones."""
    return _Unpickler(io.BytesIO(data)).load()
