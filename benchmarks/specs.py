"""Small specs, which the tests use too."""

from pathlib import Path

from shieldc import synthesize

SPECS = Path(__file__).parent.parent / "specs"


def never(guard):
    return {
        "states": ["ok", "bad"],
        "initial": "ok",
        "accepting": ["bad"],
        "transitions": [{"from": "ok", "to": "bad", "when": guard}],
    }


def avoiding(*states, **keys):
    return {"labels": {"bad": {"states": list(states)}}, "dfa": never("bad"), **keys}


def lake_spec(property=None, **kwargs):
    return {
        "env": {"entry_point": "FrozenLake-v1", "kwargs": kwargs},
        "labels": {"hole": {"tiles": "H"}, "goal": {"tiles": "G"}},
        **(property or {"dfa": never("hole")}),
    }


def solved(spec, env=None):
    """No probe, and no complaint about losing starts."""
    return synthesize(spec, env, probe_steps=0, allow_losing_starts=True)


def deadline(trigger, relief, steps):
    """A DFA: at most `steps` steps may pass between `trigger` and `relief`."""
    edges = [(0, 1, f"{trigger} & !{relief}")]
    for q in range(1, steps + 1):
        edges += [(q, 0, relief), (q, q + 1, f"!{relief}")]
    return {
        "states": list(range(steps + 2)),
        "initial": 0,
        "accepting": [steps + 1],
        "transitions": [dict(zip(("from", "to", "when"), edge, strict=True)) for edge in edges],
    }
