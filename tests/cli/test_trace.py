"""`shieldc trace` prints a simulator as its author would recognise it."""

import shieldc
from benchmarks.specs import SPECS
from tests.helpers import cli


def test_the_drone_has_its_variables_its_draw_and_its_lines():
    result = cli("trace", SPECS / "drone.yaml")
    assert result.exit_code == 0
    assert "distance' = min(max(distance + 1, 0), 10)\n    draw = random()\n" in result.output
    assert "if draw < 0.2:  # drone.py:20\n" in result.output
    assert "battery' = max(battery - 2, 0)\n" in result.output


def test_the_pole_has_its_own_names():
    text = shieldc.trace(SPECS / "continuous/cart_pole.yaml")
    assert "costheta = cos(angle)\n" in text
    assert "spin' = spin + 0.02 * thetaacc\n" in text
    assert text.count("step, action") == 2


def test_code_that_is_no_one_program_is_refused_with_its_line():
    result = cli("trace", SPECS / "taxi.yaml")
    assert result.exit_code == 2
    assert "no one program" in result.output
