from benchmarks.specs import lake_spec, never, solved
from shieldc import diff


def test_newly_allowed_actions_come_first():
    slippery, dry = solved(lake_spec()), solved(lake_spec(is_slippery=False))
    change = diff(slippery, dry)
    assert change.allowed.count == (dry.safe_actions & ~slippery.safe_actions).sum() == 31
    assert (change.blocked.count, diff(dry, slippery).blocked.count) == (0, 31)
    assert str(change).index("newly allowed") < str(change).index("newly blocked")
    assert "and 23 more" in str(change)


def test_renumbering_the_monitor_changes_no_action():
    swapped = never("hole") | {"states": ["bad", "ok"]}
    change = diff(solved(lake_spec()), solved(lake_spec({"dfa": swapped})))
    assert (change.same, change.allowed.count, change.blocked.count) == (False, 0, 0)


def test_a_later_deadline_blocks_nothing():
    old, new = (solved(lake_spec({"ltl": f"F[0:{n}] goal"}, is_slippery=False)) for n in (6, 8))
    change = diff(old, new)
    assert change.allowed.count > change.blocked.count == 0


def test_transition_labels_are_lined_up(taxi):
    plain = solved({"labels": {"x": {"reward": -10}}, "dfa": never("x")}, "Taxi-v4")
    change = diff(taxi, plain)
    assert (change.allowed.count, change.blocked.count) == (1000, 0)


def test_other_sizes_differ_without_a_count(lake, cliff):
    assert (diff(lake, cliff).same, diff(lake, cliff).allowed) == (False, None)
    assert diff(lake, lake).same
