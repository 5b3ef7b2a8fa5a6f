"""Read a spec, and check all that can be checked without its environment."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np

from shieldc import limits
from shieldc.errors import Place, Problems, SpecError
from shieldc.spec import schema
from shieldc.spec.automata import Property
from shieldc.spec.formula import Comparison, Formula, FormulaError
from shieldc.spec.grids import check_grid, check_no_grid
from shieldc.spec.properties import compile_monitor, read_properties
from shieldc.spec.syntax import parse_guard
from shieldc.spec.validation import validate
from shieldc.spec.variables import read_variables
from shieldc.spec.yaml_reader import read_yaml
from shieldc.text import unknown
from shieldc_runtime.core.model import Labelling, Monitor, Signals
from shieldc_runtime.core.states import Variable

SpecSource = str | os.PathLike[str] | Mapping[str, Any]

STATE_KEYS = ("tiles", "states")
_GIVE_LABELS = ("labels", "label_fn", "transition_label_fn", "explore", "state")


@dataclass(frozen=True)
class Spec:
    """A parsed spec. Its mistakes wait in `problems`, to be reported with those of its model."""

    fields: schema.SpecFile
    properties: list[Property]
    terminal: Formula | None
    variables: tuple[Variable, ...]
    text: str
    folder: Path  # where its files are
    problems: Problems

    @property
    def labels(self) -> dict[str, schema.Label]:
        """Return the labels that the spec declares, by name."""
        return self.fields.labels or {}

    @property
    def continuous(self) -> dict[str, schema.Variable]:
        """Return the variables that have `cells`, by name. With any, the model is a grid."""
        return {name: given for name, given in (self.fields.state or {}).items() if given.cells}

    @property
    def initial_ranges(self) -> dict[str, tuple[float, float]] | None:
        """Return the range in which each variable of a grid starts, if the spec gives them."""
        given: object = self.fields.initial
        return given if isinstance(given, dict) else None

    @property
    def reads_reward(self) -> bool:
        """Tell whether any label may depend on a step's reward."""
        return self.fields.transition_label_fn is not None or any(
            label.reward is not None for label in self.labels.values()
        )

    @property
    def reads_observation(self) -> bool:
        """Tell whether the state or its labels may depend on the observation."""
        fields, has_key_fn = self.fields, bool(self.fields.explore and self.fields.explore.key_fn)
        in_key = any(v.in_observation for v in self.variables) if self.variables else not has_key_fn
        return in_key or fields.label_fn is not None

    @property
    def info_keys(self) -> tuple[str, ...]:
        """Return the entries of a step's `info` that labels read."""
        return tuple(sorted({key for label in self.labels.values() for key in label.info or ()}))

    @property
    def signals(self) -> Signals | None:
        """Return what labels read of rewards and `info`, unless a function may read any reward."""
        rewards = sorted({value for label in self.labels.values() for value in label.reward or ()})
        is_coded = (rewards or self.info_keys) and self.fields.transition_label_fn is None
        return Signals(tuple(map(float, rewards)), self.info_keys) if is_coded else None

    @property
    def may_vary(self) -> frozenset[str]:
        """Return the names whose values need not be those at synthesis."""
        return frozenset(self.fields.may_vary or ())

    @property
    def ignored(self) -> frozenset[str]:
        """Return the bare names of the attributes that `explore.ignore` lists."""
        listed = (self.fields.explore and self.fields.explore.ignore) or ()
        return frozenset(name.rpartition(".")[2] for name in listed)

    @property
    def asks_to_explore(self) -> bool:
        """Tell whether the simulator is to be explored even if it has a table."""
        return bool(self.fields.explore is not None or self.variables or self.info_keys)

    @cached_property
    def comparisons(self) -> dict[str, Comparison]:
        """Return the labels that test variables. A variable alone tests that it is not zero."""
        names = {variable.name for variable in self.variables}
        return {
            node.label: node.comparison or Comparison(node.label, "!=", 0)
            for _, node in self.label_nodes()
            if node.comparison or node.label in names
        }

    @cached_property
    def polarities(self) -> dict[str, int]:
        """Return, by label, 1 if its truth only helps the property, -1 if it only hurts, else 0."""
        signs = defaultdict[str, set[int]](set)
        for rule in self.properties:
            for number, (_, formula) in enumerate(rule.formulas):
                for label, sign in formula.signed_labels(rule.sign(number)):
                    signs[label].add(sign)
        return {
            label: min(signs[label]) if len(signs[label]) == 1 else 0 for label in self.comparisons
        }

    def label_nodes(self) -> list[tuple[Place, Formula]]:
        """List each label and comparison in a guard or formula, with its place."""
        formulas = [formula for p in self.properties for formula in p.formulas]
        if self.terminal is not None:
            formulas.append((("terminal",), self.terminal))
        nodes = ((place, node) for place, formula in formulas for node in formula.walk())
        return [(place, node) for place, node in nodes if node.operator == "label"]

    def monitor(self, labelling: Labelling) -> Monitor:
        """Compile all the properties to one monitor over a model's letters."""
        self.resolve(frozenset[str]().union(*labelling.sets))
        return compile_monitor(self.properties, labelling, self.fields.on_termination == "absorb")

    def resolve(self, given: frozenset[str] = frozenset()) -> frozenset[str]:
        """Tell names from operators, given the labels that functions give. Return all names."""
        names = given | {*self.labels, *(variable.name for variable in self.variables)}
        for rule in self.properties:
            rule.resolve(names)
        return names

    def label_uses(self) -> list[tuple[Place, str]]:
        """List each use of a label, other than a comparison, with its place."""
        return sorted(
            {(at, n.label) for at, n in self.label_nodes() if n.label not in self.comparisons},
            key=str,
        )

    def require_known_labels(self, known: Collection[str], hint: str = "") -> None:
        """Note a mistake for each use of a label that is not among `known`."""
        for place, label in self.label_uses():
            if label not in known:
                self.problems.add(
                    place, unknown("label", label, sorted(known), slips_only=True) + hint
                )


def read_spec(source: SpecSource) -> Spec:
    """Read and check a spec that is given as a path or as a dictionary."""
    if isinstance(source, Mapping):
        text = json.dumps(plain(source), ensure_ascii=False)
        return _checked(source, text, Path.cwd(), Problems("spec"))
    return parse_spec(_read(source), str(source))


def parse_spec(text: str, path: str = "spec") -> Spec:
    """Parse and check a spec's text, without importing or running anything that it names."""
    problems = Problems(path)
    data = read_yaml(text, problems)
    if isinstance(data, dict) and data.get("explore", {}) is None:
        data["explore"] = {}  # All of its keys are optional.
    return _checked(data, text, Path(path).resolve().parent, problems)


def _checked(data: object, text: str, folder: Path, problems: Problems) -> Spec:
    if not isinstance(data, Mapping):
        found = "is empty" if data is None else "is not a mapping"
        raise problems.fatal((), f"the spec {found}. It needs keys such as env, labels and dfa.")
    fields, dropped = validate(data, problems)
    properties = read_properties(fields, problems, whole=not dropped)
    variables = read_variables({n: v.at for n, v in (fields.state or {}).items()}, problems)
    spec = Spec(fields, properties, _terminal(fields, problems), variables, text, folder, problems)
    names = spec.resolve()
    for rule in properties:
        rule.check(names)
    for name, label in spec.labels.items():
        _check_label(name, label, problems)

    unread = {place[0] for place in dropped if len(place) == 1}
    if fields.horizon is not None and fields.risk is None and "risk" not in unread:
        problems.add(("horizon",), "horizon bounds a promise of `risk`. Add one; it may be 0.")
    if spec.continuous:
        check_grid(fields, variables, spec.label_nodes(), problems)
    elif "state" not in unread:
        check_no_grid(fields, problems)
        if spec.asks_to_explore:
            check_explorable(spec)
    if "state" not in unread:
        _check_comparisons(spec)
    explored_labels = fields.explore is not None and fields.explore.label_fn
    has_functions = fields.label_fn or fields.transition_label_fn or explored_labels
    if not has_functions and unread.isdisjoint(_GIVE_LABELS):
        named = {str(place[1]) for place in dropped if place[0] == "labels"}
        spec.require_known_labels(named | set(spec.labels))
    if dropped or not properties:
        problems.raise_any()
    return spec


def is_state_label(label: schema.Label) -> bool:
    """Tell whether a label holds in states, and not on transitions."""
    return any(getattr(label, key) is not None for key in STATE_KEYS)


def plain(value: object) -> object:
    """Convert a value to JSON data that is the same in every process and folder."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return list(value if set(map(type, value)) == {int} else map(plain, value))
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        return Path(text).name if os.path.isabs(text) else text  # noqa: PTH117 (ten times faster)
    if value is None or isinstance(value, int) or (isinstance(value, float) and np.isfinite(value)):
        return value
    if isinstance(value, bytes | Number):
        return str(value)
    return f"<{getattr(value, '__qualname__', type(value).__qualname__)}>"


def _read(path: str | os.PathLike[str]) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(limits.SPEC_BYTES + 1)
    except OSError as error:
        raise SpecError(f"{path}: cannot read it ({error.strerror}).") from error
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise SpecError(f"{path}:{line}: not UTF-8 text. Save the spec as UTF-8.") from error
    if len(text) > limits.SPEC_BYTES:
        raise SpecError(
            f"{path}: over the limit of {limits.SPEC_BYTES >> 20} MiB for a spec. "
            "Give large sets of states with label_fn."
        )
    return text


def _terminal(fields: schema.SpecFile, problems: Problems) -> Formula | None:
    try:
        return None if fields.terminal is None else parse_guard(fields.terminal)
    except FormulaError as error:
        problems.add(("terminal",), f"terminal: {error}")
        return None


def check_explorable(spec: Spec) -> None:
    """Note the keys that do not go with exploring."""
    fields, problems = spec.fields, spec.problems
    replaced_by = {
        "model": "the search builds the model",
        "state_fn": "`state` or explore.key_fn identifies states",
        "initial": "the resets give the starts",
        "terminal": "the simulator says where episodes end",
    }
    for key, reason in replaced_by.items():
        if getattr(fields, key) is not None:
            problems.add((key,), f"{key} does not go with exploring: {reason}. Remove it.")
    if spec.variables and fields.explore and fields.explore.key_fn:
        problems.add(("explore", "key_fn"), "key_fn and `state` do the same. Remove one of them.")
    if spec.info_keys and fields.transition_label_fn:
        message = (
            "transition_label_fn does not go with `info` labels. Write its labels under `labels`."
        )
        problems.add(("transition_label_fn",), message)
    if len(spec.info_keys) + len((spec.signals or [()])[0]).bit_length() > limits.SIGNAL_BITS:
        problems.add(("labels",), f"labels may read up to {limits.SIGNAL_BITS} entries of `info`.")


def _check_comparisons(spec: Spec) -> None:
    names = [variable.name for variable in spec.variables]
    for name in sorted(spec.labels.keys() & set(names)):
        spec.problems.add(("labels", name), f"{name!r} is a variable too. Rename one of them.")
    for rule in spec.properties if names else ():
        for (place, _), (text, _, _) in zip(rule.formulas, rule.written, strict=True):
            for left, right in re.findall(r"(\w+)\s*=>(?=\s*(\w+))", text):
                if left in names and (right in names or right[0].isdecimal()):
                    message = f"for 'at least', write {left} >= {right}. For 'implies', write ->."
                    spec.problems.add(place, message)
    for place, node in spec.label_nodes():
        for side in node.comparison[::2] if node.comparison else ():
            if isinstance(side, str) and side not in names:
                hint = "" if names else " Name variables under `state`."
                spec.problems.add(place, unknown("variable", side, names, slips_only=True) + hint)


def _check_label(name: str, label: schema.Label, problems: Problems) -> None:
    place = ("labels", name)
    given = [key for key in schema.Label.model_fields if key in label.model_fields_set]
    of_transitions = [key for key in given if key not in STATE_KEYS]
    if not given:
        problems.add(place, f"the label {name!r} is empty. Say where it holds, as in {{tiles: H}}.")
    if of_transitions and len(of_transitions) < len(given):
        problems.add(
            place,
            f"the label {name!r} mixes the state key {given[0]!r} with the transition key "
            f"{of_transitions[0]!r}. Use to_states, or two labels joined by & in the guard.",
        )
    for key in given:
        if getattr(label, key) is None:
            problems.add((*place, key), f"{key} has no value. Give it one, or remove it.")
    for tile in label.tiles or ():
        if len(tile) != 1:
            problems.add((*place, "tiles"), f"a tile is one character, not {tile!r}. Write a list.")
