"""Hands a seed and parameters to the `reset` of any generation of the Gym API."""

from __future__ import annotations

import inspect
import re
import warnings
from collections.abc import Mapping
from typing import Any

_REJECTED = re.compile(r"unexpected keyword argument '(\w+)'")


def parameters(env: Any, method: str) -> tuple[set[str], bool]:
    """Returns the names that a method takes, and whether it takes any others."""
    taken = inspect.signature(getattr(env, method)).parameters.values()
    names = {p.name for p in taken if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    others = any(p.kind is p.VAR_KEYWORD for p in taken)
    if others and not names and hasattr(getattr(env, "env", None), method):
        return parameters(env.env, method)  # A Gym wrapper, which passes everything on.
    return names, others


class Resets:
    """Resets one env. What a `reset(**kwargs)` turns out to reject is not offered again."""

    def __init__(self, env: Any) -> None:
        self._env, self._inner = env, getattr(env, "unwrapped", env)
        self._names, self._open = parameters(env, "reset")
        # Gym's base class gained this property together with reset(seed=, options=).
        modern = self._open and hasattr(type(self._inner), "np_random")
        self._has_options = modern or "options" in self._names
        self._seed_method = "seed" not in self._names and callable(getattr(env, "seed", None))
        self._seed_keyword = (
            "seed" in self._names or modern or (self._open and not self._seed_method)
        )
        self._rejected: set[str] = set()

    def why_unrepeatable(self) -> str | None:
        if hasattr(type(self._inner), "hero_player"):
            return "DI-drive's seed() reaches NumPy alone, and not the traffic or the CARLA server."
        if self._seed_keyword or self._seed_method:
            return None
        return f"{type(self._inner).__name__} has neither reset(seed=) nor seed(). Give it one."

    def __call__(self, seed: int, params: Mapping[str, Any]) -> Any:
        if self._seed_method:
            self._env.seed(seed)
        while True:
            keywords = self._keywords(seed, params)
            try:
                return self._env.reset(**keywords)
            except TypeError as error:
                match = _REJECTED.search(str(error))
                if not (self._open and match and match[1] in keywords):
                    raise
                if match[1] == "seed" and "seed" not in params:
                    self._stop_seeding()
                elif self._has_options and match[1] not in ("seed", "options"):
                    self._rejected.add(match[1])
                else:
                    raise

    def _stop_seeding(self) -> None:
        self._seed_keyword = False
        if not self._seed_method:
            warnings.warn(
                f"{type(self._inner).__name__}.reset() rejects `seed`, so a seed will not repeat "
                "its episodes. Let it take one, or give the env a seed() method.",
                stacklevel=2,
            )

    def _keywords(self, seed: int, params: Mapping[str, Any]) -> dict[str, Any]:
        keywords = {"seed": seed, **params} if self._seed_keyword else dict(params)
        unknown = keywords.keys() & self._rejected if self._open else keywords.keys() - self._names
        if unknown:
            if not self._has_options:
                raise TypeError(f"The env's reset() takes neither {sorted(unknown)} nor `options`.")
            moved = {name: keywords.pop(name) for name in sorted(unknown)}
            keywords["options"] = {**(keywords.get("options") or {}), **moved}
        return keywords
