import gymnasium as gym
import numpy as np
import pytest

from benchmarks.specs import avoiding, lake_spec, never, solved
from shieldc import SpecError, synthesize
from shieldc_runtime import Dynamics, LosingStateError, ModelMismatchError, PreemptiveLTLShield
from tests.helpers import TableEnv, moves

LINE = moves([[0], [1]], [[1], [2]], [[2], [2]])


def test_the_probe_catches_a_table_that_lies():
    spec = {"labels": {"illegal": {"reward": -10}}, "dfa": never("illegal")}
    with pytest.raises(ModelMismatchError, match=r"left its model: in state \d+, action \d"):
        synthesize(spec, "Taxi-v4", env_kwargs={"fickle_passenger": True})


def test_a_model_that_omits_a_rare_outcome_of_the_table_is_refused():
    table = moves([[0], [1]], [[1], [2]], [[2], [2]])
    table[0][0].append((1e-12, 2, 0, False))
    with pytest.raises(ModelMismatchError, match="does not lie inside"):
        synthesize(avoiding(2, model=lambda env: LINE), TableEnv(table))


def test_negative_probabilities_that_sum_to_one_are_refused():
    with pytest.raises(SpecError, match="not negative"):
        synthesize(lake_spec(success_rate=1.2))


def test_starts_that_a_reset_shows_are_added():
    assert synthesize(avoiding(2, initial=0), TableEnv(LINE, 1)).model.starts.tolist() == [0, 1]
    with pytest.raises(LosingStateError):
        synthesize(avoiding(2, initial=0), TableEnv(LINE, 2))


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ({"actions": 1, "from_states": [0, 2]}, [(0, 1), (2, 1)]),
        ({"to_states": 1}, [(0, 1), (1, 0)]),
        ({"reward": [0.1, 7]}, [(1, 1)]),
        ({"terminated": True}, [(1, 1)]),
        ({"terminated": False, "actions": 1}, [(0, 1), (2, 1)]),
    ],
)
def test_transition_labels(label, expected):
    table = moves([[0], [1]], [[1], [2]], [[2], [2]])
    table[1][1] = [(1, 2, np.float32(0.1), True)]
    shield = solved({"labels": {"x": label}, "dfa": never("x")}, TableEnv(table))
    assert list(map(tuple, np.argwhere(~shield.safe_actions[:3]))) == expected


def test_a_transition_label_function_sees_the_whole_outcome(cliff):
    def fell(state, action, next_state, reward, terminated):
        return ["cliff"] * (reward == -100 and next_state == 36 and not terminated)

    shield = synthesize({"transition_label_fn": fell, "dfa": never("cliff")}, "CliffWalking-v1")
    assert shield.digest == cliff.digest


def test_a_label_function_may_reuse_its_set():
    shared = set()

    def labels(state):
        shared.clear()
        shared.update({"bad"} if state == 1 else ())
        return shared

    shield = solved({"label_fn": labels, "dfa": never("bad")}, TableEnv(LINE))
    assert shield.safe_actions[0].tolist() == [True, False]


def test_an_ending_absorbs_unless_told_to_stop():
    twice = never("x") | {"states": ["ok", "once", "bad"]}
    twice["transitions"] = [
        {"from": "ok", "to": "once", "when": "x"},
        {"from": "once", "to": "bad", "when": "x"},
    ]
    env = TableEnv([[[(1, 0, 0, False)], [(1, 1, 0, True)]], [[], []]])
    spec = {"labels": {"x": {"states": 1}}, "dfa": twice}
    assert solved(spec, env).safe_actions[0].tolist() == [True, False]
    assert solved(spec | {"on_termination": "stop"}, env).safe_actions[0].tolist() == [True, True]


def bare(env):
    return Dynamics(3, 2, range(7), [0, 1, 1, 2, 2, 2])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"label_fn": lambda s: "bad"}, "bare string 'bad'"),
        ({"label_fn": lambda s: None}, "returned None"),
        ({"label_fn": lambda s: {"bad": False}}, "names of the labels that hold"),
        ({"label_fn": lambda s: [1]}, "names are strings"),
        ({"label_fn": lambda s: 1 / 0}, r"ZeroDivisionError.*test_build.py:\d+"),
        ({"label_fn": "no_such_module:f"}, "No module named 'no_such_module'"),
        ({"label_fn": "math:sqr"}, "Did you mean 'sqrt'"),
        ({"label_fn": "missing.py:f"}, "there is no file"),
        ({"label_fn": "env.labels"}, "unknown function 'labels'"),
        ({"label_fn": "labels"}, "module:function"),
        ({"transition_label_fn": lambda *_: "bad"}, "bare string"),
        ({"label_fn": lambda s: ["bda"], "labels": {}}, "unknown label 'bad'. Did you mean 'bda'"),
        ({"labels": {"bad": {"states": 3}}}, "no state 3"),
        ({"labels": {"bad": {"states": []}}}, "true nowhere"),
        ({"labels": {"bad": {"reward": 5}}}, "true nowhere"),
        ({"labels": {"bad": {"tiles": "H"}}}, "needs an env.desc"),
        ({"labels": {"bad": {"reward": 0}}, "model": bare}, "declares no rewards"),
        ({"labels": {"bad": {"terminated": True}}, "model": bare}, "declares no termination"),
        ({"labels": {"bad": {"actions": 0}}, "model": bare, "terminal": "bad"}, "state labels"),
        ({"terminal": "bad"}, "declares its own termination"),
        ({"initial": 3}, "no state 3"),
        ({"model": lambda env: None}, "not a P-style table"),
        ({"model": lambda env: Dynamics(1, 2, [0, 0, 0], [])}, "it has 1 states"),
    ],
)
def test_mistakes(keys, message):
    with pytest.raises(SpecError, match=message):
        synthesize(avoiding(2) | keys, TableEnv(LINE))


def test_outcomes_that_the_runtime_cannot_tell_apart_are_refused():
    env = TableEnv([[[(0.5, 0, 1.0, False), (0.5, 0, 1.0 + 1e-7, False)]]])
    spec = {"transition_label_fn": lambda s, a, t, r, e: ["x"] * (r > 1), "dfa": never("x")}
    with pytest.raises(SpecError, match="too close to tell apart"):
        solved(spec, env)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (gym.wrappers.FlattenObservation(TableEnv(LINE)), "Add `state_fn`"),
        ("Pendulum-v1", "action space must be"),
        ("FrozenLak-v1", "Did you mean"),
        ("builtins:dict", "not a gymnasium.Env"),
        (None, "no environment"),
    ],
)
def test_environments_that_cannot_be_read(env, message):
    with pytest.raises(SpecError, match=message):
        synthesize(avoiding(0), env)


def test_every_form_of_entry_point_gives_the_same_shield(folder):
    (folder / "my_lakes.py").write_text(
        "import gymnasium as gym\n"
        "from gymnasium.envs.toy_text import FrozenLakeEnv\n"
        "gym.register('MyLake-v0', FrozenLakeEnv)\n"
    )
    forms = [
        "FrozenLake-v1",
        "my_lakes:MyLake-v0",
        "my_lakes:FrozenLakeEnv",
        "my_lakes.py:FrozenLakeEnv",
        gym.make("FrozenLake-v1"),
    ]
    assert len({solved(lake_spec(), form).digest for form in forms}) == 1


def test_each_spec_gets_the_modules_beside_it_as_they_are_now(tmp_path):
    spec = "label_fn: rules:labels\ndfa: " + str(never("bad"))
    for name, state in [("one", 1), ("two", 2), ("two", "0 + 1")]:
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "helper.py").write_text(f"BAD = {state}")
        (tmp_path / name / "rules.py").write_text(
            "from helper import BAD\nlabels = lambda s: ['bad'] * (s == BAD)"
        )
        (tmp_path / name / "spec.yaml").write_text(spec)
        shield = solved(tmp_path / name / "spec.yaml", TableEnv(LINE))
        assert shield.safe_actions[0, 1] == (state == 2)


class MovingHazard(TableEnv):
    """The table stays, and each reset moves the hazard."""

    desc = ("..H",)

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.desc = (["..H", ".H."][self.np_random.integers(2)],)
        return result

    def labels(self, state):
        return ["bad"] * (self.desc[0][state] == "H")


@pytest.mark.parametrize("keys", [{"label_fn": "env.labels"}, {"labels": {"bad": {"tiles": "H"}}}])
def test_labels_that_change_at_reset_are_refused(keys):
    spec = {"dfa": never("bad"), **keys}
    with pytest.raises(ModelMismatchError, match="depend on the state alone"):
        synthesize(spec, MovingHazard(LINE))
    env = PreemptiveLTLShield(MovingHazard(LINE), solved(spec, MovingHazard(LINE)))
    with pytest.raises(ModelMismatchError, match="state 1"):
        [env.reset(seed=seed) for seed in range(9)]


def test_text_for_a_switch_is_refused():
    with pytest.raises(SpecError, match="is_slippery takes true or false, but 'no' is text"):
        solved(lake_spec(is_slippery="no"))


def test_a_state_fn_must_give_an_integer():
    with pytest.raises(SpecError, match=r"state_fn returned 0\.0"):
        synthesize(avoiding(2, state_fn=float), TableEnv(LINE))
