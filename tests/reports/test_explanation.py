import pytest
from hypothesis import given

from benchmarks.specs import avoiding, lake_spec, solved
from shieldc import explain, synthesize
from shieldc_runtime import LosingStateError
from tests.helpers import TableEnv, moves
from tests.oracles import games


@pytest.mark.slow
@given(games(8))
def test_each_story_is_true_and_as_short_as_can_be_forced(game):
    shield, graph = solved(game.spec(), game.env()), game.product()
    winning, safe, fell = game.solve()
    for product, (q, state) in list(enumerate(graph))[:20]:
        story = explain(shield, state, q)
        assert story.winning == winning[product]
        if q in game.accepting:
            continue
        assert [move.verdict == "safe" for move in story.actions] == safe[product].tolist()
        if story.path:
            assert story.path[0][1].steps_to_violation == fell[product]
        here = q, state
        for _, move in story.path[:8]:
            there = move.next_monitor_state, move.next_state
            targets = [to for _, to in graph[here][move.action]]
            assert ("violation" if move.steps_to_violation == 1 else there) in targets
            here = there


def test_the_story_uses_the_specs_names_and_the_grid(lake):
    text = str(explain(lake, state=11, action=1))
    assert "action 1 (down) can lead to state 19 (row 2, column 3) {hole}, which violates" in text


def test_the_property_that_fails_is_named():
    properties = {"dry": {"ltl": "G !hole"}, "quick": {"ltl": "F[0:5] goal"}}
    with pytest.raises(LosingStateError, match="violates the property 'quick'"):
        synthesize(lake_spec({"properties": properties}, is_slippery=False))


def test_a_larger_burst_is_suggested_only_where_it_helps():
    # Three hot rooms in a row, after a corridor that is long enough to save up for them.
    corridor = TableEnv(moves(*[[[min(state + 1, 12)]] for state in range(13)]))

    def advice(*hot):
        spec = {"labels": {"hot": {"states": hot}}, "frequency": {"unsafe": "hot", "alpha": 0.5}}
        return " ".join(explain(solved(spec, corridor)).advice)

    assert "With `burst: 2` it wins" in advice(9, 10, 11)
    assert "burst" not in advice(1, 2, 3)


@pytest.mark.parametrize("length", [100, 5000])
def test_a_long_path_is_cut_short(length):
    chain = TableEnv(moves(*[[[min(state + 1, length)]] for state in range(length + 1)]))
    text = str(explain(solved(avoiding(length), chain)))
    assert f"within {length:,} steps" in text
    assert len(text.splitlines()) < 24


@pytest.mark.parametrize("query", [{"state": 64}, {"state": -1}, {"monitor": "x"}, {"action": 4}])
def test_bad_questions(lake, query):
    with pytest.raises(ValueError, match=r"no state|unknown monitor state|not an action"):
        explain(lake, **query)


def test_a_start_that_violates_at_once():
    with pytest.raises(LosingStateError, match=r"(?s)at reset, the labels.*say what is safe"):
        synthesize(lake_spec({"ltl": "G hole"}))
