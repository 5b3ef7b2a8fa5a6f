"""Recognise a label function that the environment does not hold, without importing anything."""

import sys

from shieldc_runtime.core.ties import Scope
from shieldc_runtime.ties.code.reach import Reach
from shieldc_runtime.ties.libraries import own_bases
from shieldc_runtime.ties.walk.fingerprints import fingerprint
from shieldc_runtime.ties.walk.tokens import digest
from shieldc_runtime.ties.walk.walker import Walk


def imported_function(simulator: object, module: str, name: str) -> object:
    """Find a function in a module, if that is imported. With no `module`, try the simulator's."""
    modules = [module] if module else [base.__module__ for base in own_bases(type(simulator))]
    found = (getattr(sys.modules.get(each), name, None) for each in modules)
    return next(filter(callable, found), None)


def function_hash(function: object, model_scope: Scope) -> str:
    """Hash a function with all the code and data that it reaches, but for what the spec waives."""
    scope = Reach([], [], [function], known=model_scope.known_code).scope._replace(
        may_vary=model_scope.may_vary,
        ignored=model_scope.ignored,
        known_code=model_scope.known_code,
    )
    walk = Walk([], scope, [])
    walk.roots.add_value("function:", function)
    places = (place for root in walk.roots for place in walk.places(root))
    return digest([(place.path, fingerprint(walk, place).hash) for place in places])
