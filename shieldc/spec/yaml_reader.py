"""Read YAML 1.2 as plain data, with the line of every value.

The data is built from the parser's events. Only they show a tag: PyYAML's loaders read
`when: ! hole` as `hole`, which drops the negation.
"""

import re
from collections.abc import Iterator
from typing import Any, NoReturn

import yaml

from shieldc import limits
from shieldc.errors import Place, Problems

_ValueEvent = yaml.AliasEvent | yaml.ScalarEvent | yaml.CollectionStartEvent
_CONSTANTS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]{1,100})|(?P<based>0o[0-7]{1,100}|0x[0-9a-fA-F]{1,100})"
    r"|(?P<float>[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?)"
    r"|(?P<special>[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))"
)
_NO_BREAK = "There is a no-break space here, as in pasted text. Type a plain one."
_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_QUOTE_IT = 'Put a guard or formula in quotes, as in when: "!hole".'


def read_yaml(text: str, problems: Problems) -> object:
    """Parse `text`, noting its lines and mistakes in `problems`. Raise if it cannot be read."""
    try:
        return _Builder(yaml.parse(text, Loader=_LOADER), problems).document()
    except yaml.MarkedYAMLError as error:
        lines = text.split("\n")
        marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
        at = min(marks[0], len(lines) - 1)
        opened = f", {error.context} from line {marks[-1] + 1}" if error.context else ""
        hint = _NO_BREAK if "\xa0" in "".join(lines[max(at - 1, 0) : at + 1]) else _hint(lines[at])
        problems.add_at_line(at + 1, f"not valid YAML: {error.problem}{opened}. {hint}")
    except yaml.reader.ReaderError as error:
        line = text[: max(text.find(chr(error.character)), 0)].count("\n") + 1
        problems.add_at_line(line, f"not valid YAML: {error.reason}. Save it as UTF-8 text.")
    raise problems.error()


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 0


def _hint(line: str) -> str:
    if re.search(r"\{.*: *(env|observation)[\w.]*\[", line):
        return 'Between braces, a path with brackets goes in quotes: at: "env.state[0]".'
    if "\t" in line:
        return "Indent with spaces, not tabs."
    if re.search(r"[!&|]|->|[FGX]\[", line):
        return _QUOTE_IT
    return "Check the indentation and brackets."


def _scalar(event: yaml.ScalarEvent) -> object:
    text = event.value
    if event.style:
        return text
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    number = _NUMBER.fullmatch(text)
    if number is None:
        return text
    if number["decimal"] or number["based"]:
        return int(text, 10 if number["decimal"] else 0)
    return float(text if number["float"] else text.replace(".", ""))


class _Builder:
    def __init__(self, events: Iterator[Any], problems: Problems) -> None:
        self.events = events
        self.problems = problems
        self.anchors: dict[str, tuple[object, int]] = {}  # the value, and its expanded size
        self.size = 0

    def document(self) -> object:
        documents = []
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                data = self.value(next(self.events), ())
                if data is not None:
                    documents.append(data)
                if len(documents) > 1:
                    self.refuse(event, "a second YAML document. A spec file holds one spec.")
        return documents[0] if documents else None

    def value(self, event: _ValueEvent, place: Place) -> object:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                self.refuse(event, f"*{event.anchor} refers to no finished anchor above it.")
            data, size = self.anchors[event.anchor]
            self.grow(event, size)
            return data
        if event.tag is not None:
            self.note(event, f"YAML reads {event.tag!r} as a tag, not a negation. {_QUOTE_IT}")
        if len(place) > limits.SPEC_DEPTH:
            self.refuse(event, f"nested deeper than the limit of {limits.SPEC_DEPTH} levels.")
        size_before = self.size
        if isinstance(event, yaml.ScalarEvent):
            data = _scalar(event)
            if "\xa0" in event.value and not event.style:
                self.note(event, _NO_BREAK)
            self.grow(event, 1 + len(event.value) // 64)
        else:
            self.grow(event, 1)
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            data = self.mapping(place) if is_mapping else self.sequence(place)
        if event.anchor:
            self.anchors[event.anchor] = data, self.size - size_before
        return data

    def sequence(self, place: Place) -> list[object]:
        items: list[object] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            here = (*place, len(items))
            self.problems.lines[here] = _line(event)
            items.append(self.value(event, here))
        return items

    def mapping(self, place: Place) -> dict[object, object]:
        own: dict[object, object] = {}
        merged: dict[object, object] = {}
        spellings: set[str] = set()  # 1 and "1" are one name
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key = self.value(event, (*place, "?"))
            if isinstance(key, list | dict):
                self.refuse(event, f"a key must be a name, not a list or mapping. {_QUOTE_IT}")
            here = (*place, str(key))
            if key in own or str(key) in spellings:
                first = self.problems.lines.get(here, "?")
                self.note(event, f"the key {key!r} is repeated (first on line {first}). Keep one.")
            self.problems.lines[here] = _line(event)
            spellings.add(str(key))
            own[key] = value = self.value(next(self.events), here)
            if key == "<<":
                for defaults in value if isinstance(value, list) else [value]:
                    if not isinstance(defaults, dict):
                        self.refuse(event, "<< takes a mapping, or a list of mappings.")
                    merged = defaults | merged
        own.pop("<<", None)
        return merged | own

    def grow(self, event: yaml.Event, size: int) -> None:
        self.size += size
        if self.size > limits.SPEC_VALUES:
            self.refuse(
                event,
                f"with its aliases expanded, the spec is over the limit of {limits.SPEC_VALUES:,} "
                "values. Give large sets of states with label_fn.",
            )

    def note(self, event: yaml.Event, message: str) -> None:
        self.problems.add_at_line(_line(event), message)

    def refuse(self, event: yaml.Event, message: str) -> NoReturn:
        self.note(event, message)
        raise self.problems.error()
