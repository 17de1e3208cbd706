"""Calls the user's own captioners, and says what they are given."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable

import numpy as np
from crafter import constants

from torchrl_envs_ext.crafter import internal
from torchrl_envs_ext.crafter.captions import Scene
from torchrl_envs_ext.protocol import Arrays


@dataclasses.dataclass(frozen=True, eq=False)
class Moment(Scene):
    """One frame of one row. Nothing in it changes later."""

    pixels: np.ndarray
    """uint8 (height, width, 3)."""
    action: str | None
    """The name of the action that led here; None after a reset."""
    position: tuple[int, int]
    semantic: np.ndarray

    @classmethod
    def read(cls, arrays: Arrays, row: int) -> Moment:
        action = int(arrays[internal.LAST_ACTION][row])
        x, y = arrays["position",][row].tolist()
        return cls(
            **vars(Scene.read(arrays, row)),
            pixels=arrays[internal.PICTURE][row].copy(),
            action=None if action < 0 else constants.actions[action],
            position=(x, y),
            semantic=arrays["semantic",][row].copy(),
        )


StateCaptioner = Callable[[Moment], str]
TransitionCaptioner = Callable[[Moment, Moment], str | Iterable[str]]


def describe_state(captioner: StateCaptioner, now: Moment) -> str:
    caption = captioner(now)
    if not isinstance(caption, str):
        raise TypeError(f"state_captioner must return a string, got {caption!r}.")
    return caption


def describe_transition(captioner: TransitionCaptioner, before: Moment, after: Moment) -> list[str]:
    """Returns the captions that are not blank."""
    answer = captioner(before, after)
    given = [answer] if isinstance(answer, str) or not isinstance(answer, Iterable) else [*answer]
    if not all(isinstance(caption, str) for caption in given):
        raise TypeError(
            f"transition_captioner must return a string or strings, got {answer!r}. "
            "For nothing, return ''."
        )
    captions = [caption.strip() for caption in given if caption.strip()]
    # A set's order changes from process to process.
    return sorted(captions) if isinstance(answer, set | frozenset) else captions
