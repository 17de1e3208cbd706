"""The conformance suite as pytest's parameters."""

import pytest

from torchrl_envs_ext import testing


def conformance_checks():
    """The one that imports torch in a second process is a sweep."""
    slow = testing.check_seeds_across_processes
    return [
        pytest.param(check, marks=[pytest.mark.sweep] * (check is slow))
        for check in (*testing.CHECKS, *testing.OPTION_CHECKS)
    ]
