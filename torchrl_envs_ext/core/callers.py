"""Which of TorchRL's objects is calling an env.

TorchRL hands an env no word of who wraps, steps or copies it, and a `TransformedEnv` forwards
unknown methods to the env inside. Where the right answer depends on that, only the stack tells.
Nothing here runs in an ordinary step.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from torchrl.envs import TransformedEnv


def _methods(frame: FrameType | None) -> Iterator[tuple[str, Any]]:
    """Yields each calling function's name and its `self`, from the inside out."""
    while frame is not None:
        code = frame.f_code
        yield code.co_name, frame.f_locals.get("self") if "self" in code.co_varnames[:1] else None
        frame = frame.f_back


def outermost(kind: type) -> Any:
    """Returns the outermost caller that is a `kind`, or None."""
    found = [owner for _, owner in _methods(sys._getframe(1)) if isinstance(owner, kind)]
    return found[-1] if found else None


class through_transforms:
    """A method whose `through` is by default the `TransformedEnv` that it was looked up on."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, env: Any, kind: type | None = None) -> Callable[..., Any]:
        if env is None:
            return self._method
        through = None
        for name, owner in _methods(sys._getframe(1)):
            if name != "__getattr__":
                break
            through = owner if isinstance(owner, TransformedEnv) else through
        if through is None:
            return self._method.__get__(env)
        return functools.partial(self._method, env, through=through)

    @classmethod
    def extend_to(cls, kind: type) -> None:
        """Treats a subclass's overrides alike, so that none passes the transforms by in silence."""
        for name, method in list(vars(kind).items()):
            inherited = (vars(base).get(name) for base in kind.__mro__[1:])
            if inspect.isfunction(method) and any(isinstance(each, cls) for each in inherited):
                setattr(kind, name, cls(method))
