"""Captions, goals and their reward, for every row of an env.

This runs in the user's process, so one language model serves all the workers.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from crafter import constants

from torchrl_envs_ext import _checks
from torchrl_envs_ext.crafter import captioners, internal, settings, tokens
from torchrl_envs_ext.crafter import goals as sources
from torchrl_envs_ext.crafter import similarity as measures
from torchrl_envs_ext.crafter.captioners import Moment
from torchrl_envs_ext.crafter.captions import SCENE_FIELD, Scene, phrase
from torchrl_envs_ext.protocol import Arrays, Field, Key

_FLAG = Field((1,), np.bool_, choices=2)
_THRESHOLD = 0.8


@dataclasses.dataclass(frozen=True)
class _Progress:
    """One row's episode so far. Goals are keyed by their normal form."""

    achievements: Mapping[str, int] = dataclasses.field(default_factory=dict)
    attempts: Mapping[str, int] = dataclasses.field(default_factory=dict)
    goals: Mapping[str, str] = dataclasses.field(default_factory=dict)
    paid: frozenset[str] = frozenset()
    values: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The row's language observations, but for the tokens."""
    tokens: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    moment: Moment | None = None


def _risen(counts: Mapping[str, int], before: Mapping[str, int]) -> list[str]:
    return [phrase(name) for name, count in counts.items() if count > before.get(name, 0)]


def _source(task: Any, subgoals: bool, goals: Any, free_text: bool) -> sources.Source | None:
    if task is not None:
        if goals is not None:
            raise ValueError("Pass either task or goals, not both.")
        return sources.from_task(task, subgoals, free_text)
    if subgoals:
        raise ValueError("subgoals=True needs a task, such as task='make_stone_pickaxe'.")
    if callable(goals):
        return sources.from_callable(goals)
    if goals is None:
        return None
    if not (isinstance(goals, str) and goals == "oracle"):
        raise ValueError(
            f"goals must be 'oracle' or a callable, got {goals!r}. For a fixed goal, pass task."
        )
    return sources.oracle


class Language:
    """Fills the arrays of `fields`. The arguments are those of `CrafterEnv`."""

    def __init__(
        self,
        size: tuple[int, int],
        view: tuple[int, int],
        /,
        *,
        task: str | None = None,
        subgoals: bool = False,
        goals: Any = None,
        similarity: str | measures.Similarity = "exact",
        threshold: float = _THRESHOLD,
        embedding_model: Any = None,
        max_seq_len: int = 128,
        tokenizer: tokens.Tokenizer = tokens.by_word,
        pad_id: int = 0,
        state_captioner: captioners.StateCaptioner | None = None,
        transition_captioner: captioners.TransitionCaptioner | None = None,
        captioner_size: settings.Size | None = None,
        pay_attempts: bool = False,
    ) -> None:
        length = _checks.integer(
            "max_seq_len", max_seq_len, minimum=1, maximum=settings.MOST_TOKENS
        )
        pad_id = _checks.integer("pad_id", pad_id, minimum=0, maximum=2**63 - 1)
        subgoals = _checks.flag("subgoals", subgoals)
        self._pay_attempts = _checks.flag("pay_attempts", pay_attempts)
        own = {"state_captioner": state_captioner, "transition_captioner": transition_captioner}
        for name, captioner in own.items():
            if captioner is not None and not callable(captioner):
                raise TypeError(f"{name} must be a function that returns text, got {captioner!r}.")
        self._state_captioner, self._transition_captioner = state_captioner, transition_captioner
        self.has_captioner = any(captioner is not None for captioner in own.values())
        if captioner_size is not None:
            if not self.has_captioner:
                raise ValueError("captioner_size needs state_captioner or transition_captioner.")
            size = settings.picture_size("captioner_size", captioner_size, view)
        if not callable(similarity):
            _checks.one_of("similarity", similarity, ("exact", "embeddings"))
        if not (
            isinstance(threshold, int | float | np.floating | np.integer)
            and math.isfinite(threshold)
        ):
            raise ValueError(f"threshold must be a finite number, got {threshold!r}.")
        if not callable(similarity) and not 0 < threshold <= 1:
            raise ValueError(f"threshold must be above 0 and at most 1, got {threshold}.")
        if embedding_model is not None and similarity != "embeddings":
            raise ValueError("embedding_model needs similarity='embeddings'.")
        if not callable(tokenizer):
            raise TypeError(f"tokenizer must be a function from text to ids, got {tokenizer!r}.")
        self._source = _source(task, subgoals, goals, similarity != "exact")
        self.has_goals, self._asks_user = self._source is not None, callable(goals)
        if not self.has_goals and similarity != "exact":
            raise ValueError("similarity needs goals to compare with. Pass task or goals.")
        if not self.has_goals and self._pay_attempts:
            raise ValueError("pay_attempts needs goals to pay for. Pass task or goals.")
        if similarity == "exact" and threshold not in (_THRESHOLD, 1):
            warnings.warn(
                "threshold has no effect on exact matches. Pass goals, and "
                "similarity='embeddings' or a function.",
                stacklevel=2,
            )
        self._tokenize = functools.lru_cache(1024)(
            lambda text: np.array(tokens.padded(tokenizer, text, length, pad_id))
        )
        self._tokenize("You see grass.")  # A bad tokenizer fails now.
        self.vocabulary = tokens.VOCABULARY if tokenizer is tokens.by_word else None
        self._similarity = similarity if callable(similarity) else measures.exact
        if similarity == "embeddings":
            self._similarity = measures.embeddings(embedding_model or measures.DEFAULT_MODEL)
        self._threshold = threshold
        self._rows: dict[int, _Progress] = {}

        kind = "a function" if self._asks_user else goals
        self.identity = {
            "captions": True,
            "goals": kind if task is None else measures.normalize(task),
            "subgoals": subgoals,
            "pay_attempts": self._pay_attempts,
            "transition_captioner": transition_captioner is not None,
        }
        """What a loaded state must agree on."""

        self.fields: dict[Key, Field] = {internal.SCENE: SCENE_FIELD, ("success",): _FLAG}
        if self._pay_attempts:
            self.fields[internal.ATTEMPTS] = Field((len(constants.achievements),), np.int64)
        if self.has_captioner:
            self.fields[internal.PICTURE] = Field((*size, 3), np.uint8)
            self.fields[internal.LAST_ACTION] = Field((), np.int64)
        texts = ["caption", *["goals", "previous_goals"] * self.has_goals]
        for name in texts + ["transition_caption"] * (transition_captioner is not None):
            self.fields[name,] = Field((), object)
            self.fields[f"{name}_tokens",] = Field((length,), np.int64)
        if self.has_goals:
            self.fields["goal_success",] = _FLAG
            self.fields["goal_reward",] = Field((), np.float32)

    def restart(self, rows: Sequence[int]) -> None:
        self._rows.update(dict.fromkeys(rows, _Progress()))

    def update(self, rows: Sequence[int], arrays: Arrays) -> None:
        """Describes and judges what the rows did since their last update.

        If the user's code raises, no row changes, so the next update still pays.
        """
        self._rows.update({row: self._advance(row, arrays) for row in rows})

    def show(self, arrays: Arrays) -> None:
        """Writes every row's observations: any reply from a worker blanks the text."""
        for row, progress in self._rows.items():
            for name, value in {**progress.values, **progress.tokens}.items():
                arrays[name,][row] = value

    def reward(self, row: int) -> int:
        return self._rows[row].values["goal_reward"]

    def save(self, row: int) -> dict[str, Any]:
        """Returns plain values, so that loading need not ask the user's models again."""
        progress = self._rows[row]
        names = ("achievements", "attempts", "goals", "values")
        return {"paid": sorted(progress.paid), **{name: getattr(progress, name) for name in names}}

    def load(self, row: int, saved: Mapping[str, Any], arrays: Arrays) -> None:
        """`arrays` must show the frame at which the row was saved."""
        self._rows[row] = _Progress(
            **{**saved, "paid": frozenset(saved["paid"])},
            tokens=self._tokens(saved["values"]),
            moment=Moment.read(arrays, row) if self.has_captioner else None,
        )

    def _tokens(self, values: Mapping[str, Any]) -> dict[str, np.ndarray]:
        return {f"{k}_tokens": self._tokenize(v) for k, v in values.items() if isinstance(v, str)}

    def _advance(self, row: int, arrays: Arrays) -> _Progress:
        before = self._rows[row]
        moment = Moment.read(arrays, row) if self.has_captioner else None
        scene = moment or Scene.read(arrays, row)
        counts, attempts = dict(scene.achievements), {}
        did = _risen(counts, before.achievements)
        values: dict[str, Any] = {"success": bool(did), "caption": scene.caption(did)}
        if moment and self._state_captioner is not None:
            values["caption"] = captioners.describe_state(self._state_captioner, moment)
        if moment and (captioner := self._transition_captioner) is not None:
            last = before.moment
            did = captioners.describe_transition(captioner, last, moment) if last else []
            values["transition_caption"] = ", ".join(did)
        if self._pay_attempts:
            attempts = dict(zip(counts, arrays[internal.ATTEMPTS][row].tolist(), strict=True))
            did = list(dict.fromkeys(did + _risen(attempts, before.attempts)))
        goals, paid = before.goals, before.paid
        if self._source is not None:
            reached = {
                key
                for key, goal in goals.items()
                if any(self._similarity(action, goal) >= self._threshold for action in did)
            }
            paid |= reached
            caption = values["caption"]
            if not self._asks_user or caption != before.values.get("caption"):
                goals = {measures.normalize(g): g.strip() for g in self._source(scene, caption)}
            goals = {key: goal for key, goal in goals.items() if key and key not in paid}
            values["goals"] = ", ".join(goals.values())
            values["previous_goals"] = ", ".join(before.goals.values())
            values.update(goal_success=bool(reached), goal_reward=len(reached))
        return _Progress(counts, attempts, goals, paid, values, self._tokens(values), moment)
