"""Print the API reference from the docstrings: python docs/api.py > docs/api.md"""

import dataclasses
import inspect
import re

import shieldc
import shieldc_runtime

_METRICS = "constraint_step_metrics constraint_episode_metrics"

# Each public name, with the members that it has beyond Gymnasium's and PettingZoo's own.
SECTIONS = {
    ("Compiling and reviewing", shieldc): dict.fromkeys(
        ["synthesize", "summarize", "verify", "inspect", "explain", "trace", "simulate", "diff",
         "plot", "export"], ""
    ),
    ("Shields and episodes", shieldc_runtime): {
        "load": "",
        "Shield": "digest n_states n_actions risk horizon risk_bound action_parts start state_of "
        "functional save",
        "Episode": "labels allowance mask advance",
        "Dynamics": "",
    },
    ("Wrappers", shieldc_runtime): {
        "PreemptiveLTLShield": "episode action_masks",
        "PostposedLTLShield": "action_masks",
        "VectorShield": "action_masks",
        "CoalitionLTLShield": "coalition_action_mask local_action_mask",
        "random_safe": "",
        "highest_score": "",
    },
    ("Watching without enforcing", shieldc_runtime): {
        "MonitorSafety": _METRICS,
        "LabelledEnv": "",
        "ProbabilisticSafety": "reset update prob_unsafe satisfied step_metric episode_metric",
        "ProbabilisticSafetyEnv": _METRICS,
    },
}  # fmt: skip


def reference():
    """Return the whole page."""
    parts = [
        "# API",
        "`docs/api.py` writes this page from the docstrings. An argument is explained once, and "
        "again only where it differs. [Errors](errors.md) lists the exceptions, and "
        "[the runtime](runtime.md#what-the-learner-sees) the kinds of observation.",
    ]
    explained = {}
    for (title, package), members_of in SECTIONS.items():
        parts += [f"## {title}", f"These are in `{package.__name__}`."]
        for name, members in members_of.items():
            thing = getattr(package, name)
            parts += [f"### {name}", _call(name, thing), *_described(thing, explained)]
            parts += ["\n".join(_member(thing, member) for member in members.split())]
    return "\n\n".join(filter(None, parts))


def _call(name, thing):
    """Write a call with its defaults, and without its types."""
    if thing is shieldc_runtime.Shield or not callable(thing):
        return "" if inspect.isclass(thing) else f"`{name}`"
    given = inspect.signature(thing).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return re.sub(r"<class '(.*?)'>", r"\1", f"`{name}{inspect.Signature(bare)}`")


def _described(thing, explained):
    """Yield a docstring's paragraphs, with its arguments and attributes as lists."""
    for paragraph in inspect.getdoc(thing).split("\n\n"):
        heading, _, body = paragraph.partition(":\n")
        if heading in ("Args", "Attributes"):
            entries = _entries(body)
            new = {name: text for name, text in entries.items() if explained.get(name) != text}
            explained |= entries
            dot = "." * (heading == "Attributes")
            yield "\n".join(f"- `{dot}{name}`: {text}" for name, text in new.items())
        elif heading == "Returns":
            yield f"Returns: {' '.join(body.split())}"
        elif heading not in ("Raises", "Warns", "Example"):
            yield paragraph
    report = inspect.signature(thing).return_annotation
    if dataclasses.is_dataclass(report) and report is not shieldc_runtime.Shield:
        yield f"Its result has `{'`, `'.join(f.name for f in dataclasses.fields(report))}`."


def _entries(body):
    found = re.findall(r"^    (\w+): (.*(?:\n     .*)*)", body, re.M)
    return {name: " ".join(text.split()) for name, text in found}


def _member(owner, name):
    member = getattr(owner, name)
    summary, *paragraphs = inspect.getdoc(member).split("\n\n")
    entries = _entries("\n".join(each for each in paragraphs if each.startswith("Args")))
    lines = [f"  - `{argument}`: {text}" for argument, text in entries.items()]
    return "\n".join([f"- {_call(f'.{name}', member)}: {summary}", *lines])


if __name__ == "__main__":
    print(reference())
