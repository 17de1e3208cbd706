"""Turns text into padded token ids."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable

# Trained policies depend on these ids: only ever append.
_WORDS = """
    <pad> <unk> . , 0 1 2 3 4 5 6 7 8 9 you see face have are just did nothing
    hurt hungry thirsty tired asleep arrow coal cow diamond furnace grass iron lava path plant
    ripe sand skeleton stone table tree water zombie sapling wood pickaxe sword
    collect drink defeat eat make place wake up
"""
VOCABULARY = tuple(_WORDS.split())
_IDS = {word: index for index, word in enumerate(VOCABULARY)}

Tokenizer = Callable[[str], Iterable[int]]


def by_word(text: str) -> list[int]:
    """The default tokenizer, whose vocabulary is the game's own words."""
    return [_IDS.get(word, _IDS["<unk>"]) for word in re.findall(r"[^\W_]+|[.,]", text.lower())]


def padded(tokenizer: Tokenizer, text: str, length: int, pad_id: int) -> list[int]:
    """Returns exactly `length` ids; the end of a longer text is cut off."""
    result = tokenizer(text) if text else []
    try:
        ids = [operator.index(token) for token in result][:length]
    except TypeError:
        raise TypeError(
            f"tokenizer must return a list of integers, got {result!r}. "
            "For a Hugging Face tokenizer, pass its `encode` method."
        ) from None
    return ids + [pad_id] * (length - len(ids))
