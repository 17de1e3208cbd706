"""Captions, goals and their reward, for every row of an env.

This runs in the user's process, so one language model serves all the workers.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext import _checks
from torchrl_envs_ext.crafter import goals as sources
from torchrl_envs_ext.crafter import similarity as measures
from torchrl_envs_ext.crafter import tokens
from torchrl_envs_ext.crafter.captions import SCENE, SCENE_FIELD, Scene, phrase
from torchrl_envs_ext.protocol import Arrays, Field, Key

_FLAG = Field((1,), np.bool_, choices=2)


@dataclasses.dataclass(frozen=True)
class _Progress:
    """One row's episode so far. Goals are keyed by their normal form."""

    achievements: Mapping[str, int] = dataclasses.field(default_factory=dict)
    caption: str = ""
    goals: Mapping[str, str] = dataclasses.field(default_factory=dict)
    paid: frozenset[str] = frozenset()
    values: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The row's language observations."""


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
        *,
        task: str | None = None,
        subgoals: bool = False,
        goals: Any = None,
        similarity: str | measures.Similarity = "exact",
        threshold: float = 0.8,
        embedding_model: Any = None,
        max_seq_len: int = 128,
        tokenizer: tokens.Tokenizer = tokens.by_word,
        pad_id: int = 0,
    ) -> None:
        length = _checks.integer("max_seq_len", max_seq_len, minimum=1)
        pad_id = _checks.integer("pad_id", pad_id, minimum=0)
        if not callable(similarity):
            _checks.one_of("similarity", similarity, ("exact", "embeddings"))
        if not (isinstance(threshold, int | float | np.floating) and math.isfinite(threshold)):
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

        self.fields: dict[Key, Field] = {SCENE: SCENE_FIELD, ("success",): _FLAG}
        for name in ("caption", "goals", "previous_goals") if self.has_goals else ("caption",):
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
            for name, value in progress.values.items():
                arrays[name,][row] = value

    def reward(self, row: int) -> int:
        return self._rows[row].values["goal_reward"]

    def _advance(self, row: int, arrays: Arrays) -> _Progress:
        before = self._rows[row]
        keys = (SCENE, ("inventory",), ("achievements",))
        scene = Scene.decode(*(arrays[key][row].tolist() for key in keys))
        counts = scene.achievements
        did = [phrase(name) for name, n in counts.items() if n > before.achievements.get(name, 0)]
        caption = scene.caption(did)
        texts, values = {"caption": caption}, dict[str, Any](success=bool(did))
        goals, paid = before.goals, before.paid
        if self._source is not None:
            reached = {
                key
                for key, goal in goals.items()
                if any(self._similarity(action, goal) >= self._threshold for action in did)
            }
            paid |= reached
            if not self._asks_user or caption != before.caption:
                goals = {measures.normalize(g): g.strip() for g in self._source(scene, caption)}
            goals = {key: goal for key, goal in goals.items() if key and key not in paid}
            texts["goals"] = ", ".join(goals.values())
            texts["previous_goals"] = ", ".join(before.goals.values())
            values.update(goal_success=bool(reached), goal_reward=len(reached))
        values.update(texts, **{f"{name}_tokens": self._tokenize(t) for name, t in texts.items()})
        return _Progress(counts, caption, goals, paid, values)
