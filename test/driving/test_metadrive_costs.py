import math

import pytest

from torchrl_envs_ext import DrivingStep
from torchrl_envs_ext.driving.metadrive.costs import BUILT_IN, resolve


@pytest.mark.parametrize(
    ("name", "speeds", "expected"),
    [
        ("harsh_braking", (9, 5.0, 9, 4.7), 2 * 0.3**2),  # a = -1.5
        ("harsh_braking", (5, 5.0, 5, 4.8), 0),
        ("harsh_braking", (5, 5.0, 5, 2.0), 1),
        ("harsh_braking", (5, 5.0, 5, 1.9), 0),
        ("harsh_braking", (2, 2.0, 5, 9.0), 0),
        ("longitudinal_jerk", (0, 5, 5, 5.14), 0.001 * 10**2),  # j = 14
        ("longitudinal_jerk", (0, 5, 5, 4.86), 0.001 * 10**2),
        ("longitudinal_jerk", (0, 5, 5, 5.03), 0),
        ("longitudinal_jerk", (2, 3, 4, 5), 0),
        ("longitudinal_jerk", (0, 0, 0, 1.5), 0.8),
        ("longitudinal_jerk", (0, 0, 0, 1.4), 0),
    ],
)
def test_speed_costs(name, speeds, expected):
    assert BUILT_IN[name](DrivingStep(0.1, speeds, (0,) * 4)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("headings", "speed", "expected"),
    [
        ((0, 0, 0, 0.014), 5, 0.1),  # j = 14
        ((0, 0, 0, -0.014), 5, 0.1),
        ((0, 0.1, 0.4, 0.9), 5, 0),  # A constant angular acceleration.
        ((3.0, 3.1, 3.2 - math.tau, 3.3 - math.tau), 5, 0),  # A steady turn across the wrap.
        ((0, 0, 0, 1), 1.5, 0.8),
        ((0, 0, 0, 1), 1.4, 0),
    ],
)
def test_heading_jerk(headings, speed, expected):
    step = DrivingStep(0.1, (speed,) * 4, headings)
    assert BUILT_IN["heading_jerk"](step) == pytest.approx(expected)


def test_the_forms_of_the_argument():
    assert list(resolve("broken_line")) == ["broken_line"]
    assert resolve(["broken_line", abs]) == {"broken_line": BUILT_IN["broken_line"], "abs": abs}
    assert resolve({"hit": "vehicle_collision"}) == {"hit": BUILT_IN["vehicle_collision"]}
    with pytest.raises(ValueError, match="Did you mean 'harsh_braking'"):
        resolve(["harsh_brake"])
    with pytest.raises(ValueError, match="distinct name"):
        resolve([lambda step: 0])
    with pytest.raises(TypeError, match="function of a DrivingStep"):
        resolve({"toll": 3})
    with pytest.raises(TypeError, match=r"pass \(\)"):
        resolve(None)
