"""Whole random simulators get right models, and few are refused."""

import pytest

from tests.tracing import generated


@pytest.mark.parametrize("first", [0, 20])
@pytest.mark.parametrize("check", [generated.finite, generated.continuous, generated.both_routes])
def test_no_model_is_wrong(check, first):
    wrong, refused = generated.tried(check, range(first, first + 20))
    assert wrong == {}
    assert len(refused) <= 2, refused
