import pytest

from benchmarks.specs import SPECS
from tests.helpers import ROOT, cli, python


@pytest.mark.parametrize(
    ("example", "spec", "expected"),
    [
        ("q_learning", "cliff_walking", "violations: 0,"),
        pytest.param(
            "learning_curve", "cliff_walking", "shielded: 0.0 falls", marks=pytest.mark.slow
        ),
        ("deployment_loop", "water_tank", "violations: 0,"),
        pytest.param("team_q_learning", "teams/robots", "crashes: 0,", marks=pytest.mark.slow),
        pytest.param("maskable_ppo", "frozen_lake_8x8", "violations: 0\n", marks=pytest.mark.peers),
        pytest.param("cleanrl_loop", "frozen_lake_8x8", "violations: 0,", marks=pytest.mark.peers),
        pytest.param("jax_rollout", "frozen_lake_8x8", "violations: 0,", marks=pytest.mark.peers),
        pytest.param("ppo_postposed", "frozen_lake_8x8", "violations: 0,", marks=pytest.mark.peers),
    ],
)
def test_the_example_runs_with_no_violation(example, spec, expected, folder):
    cli("synth", SPECS / f"{spec}.yaml")
    result = python(ROOT / "examples" / f"{example}.py")
    assert result.stdout.startswith(expected), result.stderr
