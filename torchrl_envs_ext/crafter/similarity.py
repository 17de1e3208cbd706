"""Measures how well the caption of an action matches a goal."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from torchrl_envs_ext import _checks

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

Similarity = Callable[[str, str], float]


def normalize(text: str) -> str:
    """Drops case, punctuation and underscores, which never tell two goals apart."""
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def exact(action: str, goal: str) -> float:
    return float(normalize(action) == normalize(goal))


@functools.lru_cache(2)
def _load(model: str) -> Any:
    library = _checks.require("sentence_transformers", "embeddings")
    try:
        return library.SentenceTransformer(model, device="cpu")
    except (OSError, ValueError) as error:
        raise OSError(
            f"Could not load embedding_model={model!r}. Pass the name of a sentence-transformers "
            f"model that can be downloaded, or a folder that holds one. {error}"
        ) from error


def embeddings(model: str | os.PathLike[str]) -> Similarity:
    """Returns the cosine similarity under a sentence-transformers model."""
    encoder = _load(os.fspath(model))

    @functools.lru_cache(2**14)
    def embed(text: str) -> np.ndarray:
        # One text at a time: in a batch, the last bits would depend on the others.
        return encoder.encode(text, normalize_embeddings=True, show_progress_bar=False)

    def cosine(action: str, goal: str) -> float:
        # Equal texts must pass a threshold of 1, whatever the rounding.
        return exact(action, goal) or float(embed(normalize(action)) @ embed(normalize(goal)))

    return cosine
