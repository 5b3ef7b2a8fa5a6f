"""Storm, on the export of a shield."""

import numpy as np
import stormpy
from stormpy import developer

from shieldc import export

developer.set_log_level(developer.LogLevel.ERR)


def product(shield, folder):
    export(shield, folder / "product.umb")
    return stormpy.build_model_from_umb(folder / "product.umb")


def solver(model):
    """A function that gives the states which can avoid a violation for ever."""
    anywhere = developer.storage.BitVector(model.nr_states, True)
    violations = model.labeling.get_states("violation")
    return lambda: developer.perform_prob01_min(model, anywhere, violations)[0]


def region(model, states):
    """Without the two sinks."""
    members = np.zeros(model.nr_states, bool)
    members[np.fromiter(states, int)] = True
    return members[:-2]


def least_risk(model, horizon=None, environment=stormpy.environments.sound):
    """A function that gives Storm's values for all product states."""
    within = "" if horizon is None else f"<={horizon}"
    query = stormpy.parse_property(f'Pmin=? [F{within} "violation" | "dead_end"]')
    settings = environment()
    return lambda: stormpy.model_checking(model, query, environment=settings)


def values(result):
    return np.array(result.get_value_vector(), float)[:-2]
