"""Fill the templates of a shield's header and source."""

import pathlib
import re
from importlib.resources import files
from string import Template

import numpy as np

from shieldc import limits
from shieldc.exporters.c.states import state_finder
from shieldc.exporters.c.tables import array, distinct_rows, literal, lookup, number
from shieldc.exporters.room import announce
from shieldc_runtime import ArgumentError, Shield
from shieldc_runtime.artifact.files import replacing
from shieldc_runtime.core import rows
from shieldc_runtime.core.model import REWARD_TOLERANCE, Letter, Signals
from shieldc_runtime.core.step_tables import StepTables
from shieldc_runtime.shield import Path

BANNER = "/* A shield, written by shieldc."
_FEW_CASES = 256

Switches = dict[str, int]


def is_written_here(path: pathlib.Path) -> bool:
    """Tell whether a file is an earlier export, and so may be replaced."""
    with path.open("rb") as file:
        return file.read(len(BANNER)) == BANNER.encode()


def write(shield: Shield, path: Path) -> None:
    """Write NAME.c and NAME.h, in which every public name begins with NAME."""
    source = pathlib.Path(path)
    header = source.with_suffix(".h")
    if source.suffix != ".c" or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", source.stem):
        raise ArgumentError(
            f"{path}: name it NAME.c, such as lake.c. NAME is an identifier, a letter first."
        )
    if source.stem in ("math", "stdbool", "stddef", "stdint"):
        raise ArgumentError(f"{path}: its header would hide the standard one. Choose another name.")
    for file in (source, header):
        if file.is_file() and file.stat().st_size and not is_written_here(file):
            raise ArgumentError(f"{file}: shieldc did not write this file, so it is left alone.")
    model, finder = shield.model, state_finder(shield.model.states)
    keys = model.signals.info if model.signals else ()
    (switches, cases), tables = _cases(shield.step_tables, model.labelling.letters), _tables(shield)
    switches |= {
        "HAS_RISK": shield.risk is not None,
        "HORIZON": shield.horizon or -1,
        "N_MONITOR_STATES": shield.monitor.n_states,
        "N_LETTERS": shield.step_tables.n_letters,
        "INITIAL": shield.monitor.initial,
    }
    shared = {"info_parameter": ", uint32_t info" * bool(keys)}
    declared = "/* The state in which NAME_VARIABLES have these values, or -1. */\n"
    declared += "int32_t NAME_state_of(const double *values);\n"
    parts = {
        header: {"constants": "$constants", "state_of": declared * bool(finder)},
        source: {
            "switches": "".join(f"#define {key} ({value:d})\n" for key, value in switches.items()),
            "tables": tables + cases,
            "tolerance": number(REWARD_TOLERANCE),
            "signal": _signal(model.signals),
            "state_of": finder or "",
        },
    }
    texts = {}
    for file, own in parts.items():
        template = files(__package__).joinpath(f"shield{file.suffix}.in").read_text()
        text = re.sub(r"\bNAME(?=[_.])", source.stem, Template(template).substitute(shared | own))
        # Users' names go in last, so that nothing is done to them.
        texts[file] = text.replace("$constants", _constants(shield, source.stem, keys))
    announce(source, len(texts[source]))
    with replacing(source) as first, replacing(header) as second:
        first.write(texts[source].encode())
        second.write(texts[header].encode())


def _constants(shield: Shield, name: str, keys: tuple[str, ...]) -> str:
    values = {
        "DIGEST": literal(shield.digest),
        "N_STATES": shield.n_states,
        "N_ACTIONS": shield.n_actions,
    }
    if variables := getattr(shield.model.states, "variables", ()):
        values["N_VARIABLES"] = len(variables)
        values["VARIABLES"] = f"{{{', '.join(literal(v.name) for v in variables)}}}"
    if keys:
        values["INFO"] = f"{{{', '.join(map(literal, keys))}}} /* bit i of `info` is entry i */"
    return "".join(f"#define {name}_{key} {value}\n" for key, value in values.items())


def _tables(shield: Shield) -> str:
    model, tables = shield.model, shield.step_tables
    text = "".join(
        array(name, getattr(tables, name)) for name in ("transitions", "accepting", "safe_endings")
    )
    text += lookup("letter_of", tables.state_letters)
    if tables.masks is not None:
        masks, numbers = distinct_rows(tables.masks)
        return text + array("masks", masks) + lookup("row_of", numbers)
    priced = shield.guarantee.price_tables(shield)
    assert priced is not None
    prices, numbers = distinct_rows(priced.prices.reshape(-1, shield.n_actions))
    spare = priced.allowances[shield.product_at_start(np.arange(shield.n_states))]
    allowances, of_state = np.unique(np.where(spare < 0, -1.0, spare), return_inverse=True)
    # Format 1 lets an ending pass that the model does not declare.
    can_end = model.absorbs(np.arange(shield.n_states), np.ones(shield.n_states, bool)) | (
        not model.claims_all_endings
    )
    text += (
        array("prices", prices)
        + lookup("row_of", numbers)
        + lookup("can_end_in", can_end.view(np.uint8))
    )
    return text + array("allowances", allowances) + lookup("allowance_of", of_state)


def _cases(step: StepTables, letters: tuple[Letter, ...]) -> tuple[Switches, str]:
    """Tabulate what decides a step's transition labels: if possible, not its states."""
    dynamics = step.successors
    if step.outcome_letters is None:
        return {"HAS_CASES": False}, ""
    index = {letter: at for at, letter in enumerate(letters)}
    sets = sorted({letter.transition for letter in index})
    labels = np.array([sets.index(letter.transition) for letter in index])[step.outcome_letters]
    nothing = np.zeros(len(labels), np.uint8)
    ends = nothing if step.ends is None else step.ends
    signals = nothing if step.signals is None else step.signals
    actions = rows.row_of_each_entry(dynamics.indptr) % dynamics.n_actions
    values, codes = np.unique(signals, return_inverse=True)
    seen = (actions * len(values) + codes) * 2 + ends
    cases, firsts = np.unique(seen * len(sets) + labels, return_index=True)
    by_state = len(np.unique(cases // len(sets))) < len(cases)
    if dynamics.has_single_targets:
        by_state |= len(values) > _FEW_CASES or bool(
            (np.diff(values) < 3 * REWARD_TOLERANCE * np.abs(values[1:])).any()
        )
        by_state |= step.terminal is not None
    if by_state and len(labels) > limits.EXPORTED_OUTCOMES:
        raise ArgumentError(
            f"The labels need all {len(labels):,} outcomes, over the limit of "
            f"{limits.EXPORTED_OUTCOMES:,} for C."
        )
    kept = slice(None) if by_state else firsts
    counts = np.bincount(actions[firsts], minlength=dynamics.n_actions)
    tables = {
        "case_offsets": dynamics.indptr if by_state else rows.indptr_of(counts),
        "case_targets": dynamics.first_targets[kept],
        "case_ends": ends[kept],
        "case_signals": signals[slice(1) if step.signals is None else kept].astype(float),
        "case_labels": labels[kept],
        "joined": np.array([[index.get(Letter(t.state, own), -1) for t in index] for own in sets]),
    }
    switches = {
        "HAS_CASES": True,
        "CASES_BY_STATE": by_state,
        "COMPARES_ENDS": step.ends is not None,
        "MAY_END_SOONER": step.terminal is not None,
        "COMPARES_SIGNAL": step.signals is not None,
    }
    return dict(switches), "".join(array(name, table) for name, table in tables.items())


def _signal(signals: Signals | None) -> str:
    """Return the statement that does what `Signals.code` does."""
    if signals is None:
        return ""
    width = len(signals.info)
    cases = "".join(
        f"is_near(reward, {number(value)}) ? {position << width} : "
        for position, value in enumerate(signals.rewards, 1)
    )
    return f"    signal = ({cases}0){f' + (info & {2**width - 1}u)' * bool(width)};"
