import gymnasium as gym
import pytest
from gymnasium import wrappers

from benchmarks.specs import avoiding, lake_spec, never, solved
from shieldc import synthesize
from shieldc_runtime import ModelMismatchError, PreemptiveLTLShield, VectorShield
from tests.helpers import TableEnv, moves

MAP = ["SFFF", "FHFH", "FFFH", "HFFG"]


def make(**kwargs):
    return gym.make("FrozenLake-v1", **kwargs)


def fits(env, shield, **options):
    return PreemptiveLTLShield(env, shield, **options).reset(seed=0)[1]["action_mask"].any()


@pytest.mark.parametrize(
    "env",
    [
        make(is_slippery=False),
        make(success_rate=0.9),
        make(reward_schedule=(5, -1, 0)),
        wrappers.RecordEpisodeStatistics(make()),
        wrappers.NormalizeReward(make()),
    ],
    ids=str,
)
def test_what_lies_inside_the_model_fits(env):
    assert fits(env, solved(lake_spec()))


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (make(map_name="8x8"), r"Discrete\(16\)"),
        (gym.make("Taxi-v4"), "action space"),
        (make(desc=["SFFF", "FFFH", "FHFH", "HFFG"]), "tile of state 5 is 'F', not 'H'"),
        (make(desc=["SFFF", "FGFH", "FFFH", "HFFH"]), "changes the label"),
        (wrappers.Autoreset(make()), "resets by itself"),
        (wrappers.StickyAction(make(), 0.1), "changes actions"),
        (wrappers.RepeatAction(make(), 2), "changes actions"),
        (wrappers.TransformObservation(make(), lambda s: 15 - s, None), "changes observations"),
    ],
    ids=str,
)
def test_what_does_not_is_refused(env, message):
    with pytest.raises(ModelMismatchError, match=message):
        fits(env, solved(lake_spec()))


def test_the_first_difference_in_the_table_is_named():
    dry = solved(lake_spec(is_slippery=False))
    with pytest.raises(ModelMismatchError, match="in state 0, action 0 leads to state 4"):
        fits(make(), dry)
    assert fits(make(), dry, check_model=False)


def test_rewards_matter_once_labels_read_them(cliff):
    with pytest.raises(ModelMismatchError, match="changes rewards"):
        fits(wrappers.ClipReward(gym.make("CliffWalking-v1"), -1, 1), cliff)
    env = gym.make("CliffWalking-v1")
    env.unwrapped.P[0][0] = [(1.0, 0, -100, False)]
    with pytest.raises(ModelMismatchError, match="reward -100"):
        fits(env, cliff)


def test_an_action_that_the_environment_disables_is_a_difference():
    shield = solved(avoiding(1), TableEnv(moves([[0], [0]], [[1], [1]])))
    with pytest.raises(ModelMismatchError, match="state 0, action 1 is disabled"):
        fits(TableEnv(moves([[0], []], [[1], [1]])), shield)


def test_a_label_function_is_compared():
    def holes(state):
        return {"hole"} if "".join(MAP)[state] == "H" else set()

    shield = solved(
        {"label_fn": holes, "labels": {"g": {"tiles": "G"}}, "dfa": never("hole")}, make()
    )
    assert fits(make(), shield, label_fn=holes)
    for other in (lambda state: set(), lambda state: holes(state) | {"hole"}):
        with pytest.raises(ModelMismatchError, match="label_fn gives"):
            fits(make(), shield, label_fn=other)


def test_a_wrapper_that_was_there_at_synthesis_must_be_there_again():
    def wrapped():
        return wrappers.TransformAction(make(), lambda action: action, None)

    shield = synthesize(lake_spec(), wrapped())
    assert fits(wrapped(), shield)
    with pytest.raises(ModelMismatchError, match="inside TransformAction"):
        fits(make(), shield)


def test_a_renumbered_model_compares_the_environments_own_table():
    def row(state):
        return state // 4

    rows = moves(*[[[r], [min(r + 1, 3)], [r], [max(r - 1, 0)]] for r in range(4)])
    for actions in rows:
        for outcomes in actions:
            outcomes.append((0.5, outcomes[0][1], 0, True))
            outcomes[0] = (0.5, *outcomes[0][1:])
    shield = synthesize(avoiding(3, model=lambda env: rows, state_fn=row), make(is_slippery=False))
    assert fits(make(is_slippery=False), shield, state_fn=row)
    with pytest.raises(ModelMismatchError, match="state_fn="):
        fits(make(is_slippery=False), shield)
    with pytest.raises(ModelMismatchError, match="differs in its support"):
        fits(make(), shield, state_fn=row)


class Hazard(TableEnv):
    def __init__(self, at):
        super().__init__(moves([[0], [1], [2]], [[1]] * 3, [[2]] * 3))
        self.at = at

    def labels(self, state):
        return ["hot"] * (state == self.at)


def test_labels_from_a_method_of_the_environment_are_read_again():
    shield = solved({"label_fn": "env.labels", "dfa": never("hot")}, Hazard(1))
    assert fits(Hazard(1), shield)
    with pytest.raises(ModelMismatchError, match="label_fn gives"):
        fits(Hazard(2), shield)
    with pytest.raises(ModelMismatchError, match="Lane 1"):
        VectorShield(gym.vector.SyncVectorEnv([lambda: Hazard(1), lambda: Hazard(2)]), shield)
