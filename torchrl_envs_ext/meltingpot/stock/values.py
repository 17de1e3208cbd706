"""Turns NumPy's values into Python's, which settings and saved states hold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np


def as_python(value: Any) -> Any:
    """Returns a copy in dicts, lists and Python's scalars. Other things stay as they are."""
    if isinstance(value, np.floating):
        return float(str(value))  # As it was typed: a float32's 0.1 is 0.1.
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return [as_python(each) for each in array] if array.ndim else as_python(array[()])
    if isinstance(value, Mapping) or hasattr(value, "to_dict"):
        return {
            key.item() if isinstance(key, np.generic) else key: as_python(each)
            for key, each in value.items()
        }
    if isinstance(value, list | tuple | range):
        return [as_python(each) for each in value]
    return value
