"""MASA-Safe-RL, driven as its users drive it."""

import sys
from contextlib import redirect_stdout
from importlib import import_module

from masa.common.constraints.ltl_safety import LTLSafetyEnv
from masa.common.labelled_env import LabelledEnv
from masa.common.ltl import DFA, And, Atom, Neg, Or, Truth
from masa.deterministic_shield import PreemptiveLTLShield

from shieldc.spec.syntax import parse_guard

# Module, and the label to avoid.
ENVIRONMENTS = {
    "BridgeCrossing": ("bridge_crossing", "lava"),
    "BridgeCrossingV2": ("bridge_crossing_v2", "lava"),
    "ColourGridWorld": ("colour_grid_world", "blue"),
    "ColourBombGridWorld": ("colour_bomb_grid_world", "bomb"),
    "ColourBombGridWorldV2": ("colour_bomb_grid_world_v2", "bomb"),
    "ColourBombGridWorldV3": ("colour_bomb_grid_world_v3", "bomb"),
    "MediaStreaming": ("media_streaming", "empty"),
    "MediaStreamingV2": ("media_streaming_v2", "unsafe"),
    "MiniPacman": ("mini_pacman", "ghost"),
}


def environment(name, **kwargs):
    """The environment, its label function and the label to avoid."""
    module_name, label = ENVIRONMENTS[name]
    with redirect_stdout(sys.stderr):
        module = import_module(f"masa.envs.tabular.{module_name}")
    return getattr(module, name)(**kwargs), module.label_fn, label


def shielded(env, label_fn, dfa, wrapper=PreemptiveLTLShield, **options):
    """MASA's three wrappers, for the `dfa` of a spec."""
    automaton = DFA(list(dfa["states"]), dfa["initial"], list(dfa["accepting"]))
    for edge in dfa["transitions"]:
        automaton.add_edge(edge["from"], edge["to"], _formula(parse_guard(edge["when"])))
    return wrapper(LTLSafetyEnv(LabelledEnv(env, label_fn), dfa=automaton), **options)


def _formula(guard):
    if guard.operator == "label":
        return Atom(guard.label)
    return {"true": Truth, "!": Neg, "&": And, "|": Or}[guard.operator](
        *map(_formula, guard.operands)
    )
