"""Use a model to find the way to chosen states, for the checks that play the real simulator."""

from typing import NamedTuple

import numpy as np

from shieldc_runtime.core import rows
from shieldc_runtime.core.model import Model
from shieldc_runtime.core.records import Floats, Ints

_MAX_OUTCOMES = 3_000_000
_OUTCOMES_A_LAYER = 2000  # take as long to search as the overhead of one more layer


class Route(NamedTuple):
    """Directions to a set of goals, by position in `Roadmap.states`."""

    distances: Ints  # int[n]: the fewest steps, with luck; -1 if no goal is in reach
    costs: Floats  # float[n, A]: the expected distance after each action; infinite if disabled


class Roadmap:
    """The states in reach of some starts, nearest first. A large model is cut off."""

    def __init__(self, model: Model, starts: Ints, max_depth: int) -> None:
        dynamics = model.table
        width = dynamics.n_actions
        self.position = np.full(dynamics.n_states, -1, np.int32)
        bounds, layers, size, n_outcomes = dynamics.indptr[::width], [np.unique(starts)], 0, 0
        while True:
            frontier = layers[-1]
            self.position[frontier] = np.arange(size, size := size + len(frontier))
            outcomes = rows.spans(bounds[frontier], bounds[frontier + 1] - bounds[frontier])
            n_outcomes += len(outcomes)
            onward = outcomes if model.ends is None else outcomes[~model.ends[outcomes]]
            targets = dynamics.targets[onward]
            frontier = np.unique(targets[self.position[targets] < 0])
            self.is_whole = n_outcomes <= _MAX_OUTCOMES or not len(frontier)
            if not len(frontier) or not self.is_whole or len(layers) > max_depth:
                break
            layers.append(frontier)
        self.states = np.concatenate(layers)
        self.route_cost = n_outcomes + _OUTCOMES_A_LAYER * len(layers)

        choices = (self.states[:, None] * width + np.arange(width)).ravel()
        lengths = dynamics.indptr[choices + 1] - dynamics.indptr[choices]
        outcomes = rows.spans(dynamics.indptr[choices], lengths)
        self.enabled = (lengths > 0).reshape(-1, width)
        self._choices = np.repeat(np.arange(len(choices)), lengths)
        self._targets = self.position[dynamics.targets[outcomes]]
        if model.ends is not None:
            self._targets[model.ends[outcomes]] = -1
        given = dynamics.probabilities
        self._chances = 1 / lengths[self._choices] if given is None else given[outcomes]
        order = np.argsort(self._targets, kind="stable")
        self._sources = self._choices[order] // width
        self._source_offsets = np.searchsorted(self._targets[order], np.arange(size + 1))

    def route(self, goals: Ints) -> Route:
        """Work out directions to the nearest of these positions."""
        # The last entry, which position -1 reads, stands for an ending or a state off the map.
        distances, offsets = np.full(len(self.states) + 1, -1), self._source_offsets
        frontier, depth = goals, 0
        while len(frontier):
            distances[frontier], depth = depth, depth + 1
            entries = rows.spans(offsets[frontier], offsets[frontier + 1] - offsets[frontier])
            sources = self._sources[entries]
            frontier = np.unique(sources[distances[sources] < 0])
        after = np.where(distances < 0, depth + 1, distances)[self._targets]
        costs = np.bincount(self._choices, self._chances * after, self.enabled.size)
        return Route(distances, np.where(self.enabled, costs.reshape(self.enabled.shape), np.inf))
