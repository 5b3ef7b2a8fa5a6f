"""Read a spec's properties, and compile the one monitor that watches them all."""

from dataclasses import replace

from shieldc.errors import Place, Problems
from shieldc.spec import schema
from shieldc.spec.automata import Alphabet, Property, too_many_states
from shieldc.spec.compose import composed
from shieldc.spec.dfa import DfaProperty
from shieldc.spec.frequency import FrequencyProperty
from shieldc.spec.ltl import LtlProperty
from shieldc.spec.minimise import minimised
from shieldc_runtime.core.model import Deadline, Labelling, Monitor

_KINDS = {"dfa": DfaProperty, "ltl": LtlProperty, "frequency": FrequencyProperty}


def read_properties(fields: schema.SpecFile, problems: Problems, whole: bool) -> list[Property]:
    """Return the spec's properties. Unless `whole`, a missing one may be in a dropped section."""

    def read(section: schema.Property, place: Place, name: str) -> list[Property]:
        given = [(kind, value) for kind in _KINDS if (value := getattr(section, kind)) is not None]
        return [_KINDS[kind](value, (*place, kind), name, problems) for kind, value in given]

    properties = read(fields, (), "the property")
    if len(properties) + bool(fields.properties) > 1:
        problems.add(
            properties[-1].place,
            "give exactly one of dfa, ltl, frequency and properties. To enforce several, name "
            "each under `properties`.",
        )
    if whole and not properties and not fields.properties:
        problems.add((), "the spec has no property. Add dfa, ltl, frequency or properties.")
    # Sorted, so that their order in the spec changes nothing.
    for name, section in sorted((fields.properties or {}).items()):
        place = ("properties", name)
        found = read(section, place, f"the property {name!r}")
        if len(found) != 1:
            problems.add(place, f"{name!r} needs exactly one of dfa, ltl and frequency.")
        properties += found
    return properties


def compile_monitor(properties: list[Property], labelling: Labelling, absorb: bool) -> Monitor:
    """Compile properties to one monitor over a model's letters, with their latest deadline."""
    used = {label for p in properties for _, formula in p.formulas for label in formula.labels()}
    alphabet = Alphabet.project(labelling, used)
    first = properties[0]
    is_named = first.place[0] == "properties"
    parts, deadline = [], Deadline(0, "")
    for rule in properties:
        own, columns = alphabet.seen_by(g for _, formula in rule.formulas for g in formula.guards())
        part = rule.monitor(own, absorb)
        if is_named or not rule.keeps_states:
            part = minimised(part)
        parts.append((part, columns))
        deadline = max(deadline, Deadline(rule.due(part, own), rule.name))
    monitor: Monitor | None = parts[0][0]
    columns = parts[0][1][alphabet.of_model_letter]
    if is_named:
        names = [str(p.place[1]) for p in properties]
        monitor, columns = composed(names, parts, alphabet.max_states), alphabet.of_model_letter
    if monitor is None:
        remedy = "The sizes of the properties multiply. Use fewer, or smaller bounds."
        raise first.problems.fatal(("properties",), too_many_states(alphabet, remedy))
    return replace(
        monitor,
        transitions=monitor.transitions.take(columns, axis=1),
        safe_endings=monitor.safe_endings.take(columns, axis=1),
        blame=monitor.blame.take(columns, axis=1),
        deadline=deadline if deadline.step > 1 else None,  # Every episode has a step 1.
    )
