"""A spec's properties, and the one monitor that watches for them all."""

from dataclasses import replace

from shieldc.errors import Problems
from shieldc.spec import schema
from shieldc.spec.automata import Alphabet, Property
from shieldc.spec.dfa import DfaProperty
from shieldc_runtime.labelling import Labelling
from shieldc_runtime.monitor import Monitor


def read_properties(fields: schema.SpecFile, problems: Problems, whole: bool) -> list[Property]:
    if fields.dfa is None:
        if whole:
            problems.add((), "the spec has no property. Add `dfa`.")
        return []
    return [DfaProperty(fields.dfa, ("dfa",), "the property", problems)]


def compile_monitor(properties: list[Property], labelling: Labelling, absorb: bool) -> Monitor:
    used = {label for p in properties for _, formula in p.formulas for label in formula.labels()}
    alphabet = Alphabet.project(labelling, used)
    monitor = properties[0].monitor(alphabet, absorb)
    columns = alphabet.of_model_letter
    return replace(
        monitor,
        transitions=monitor.transitions.take(columns, axis=1),
        safe_endings=monitor.safe_endings.take(columns, axis=1),
        blame=monitor.blame.take(columns, axis=1),
    )
