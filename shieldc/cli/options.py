"""Declare and check the options that several commands take."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from shieldc.errors import Problems, SpecError
from shieldc.spec.yaml_reader import read_yaml

Artifact = Annotated[Path, typer.Argument(help="A compiled shield.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
Env = Annotated[
    str | None,
    typer.Option(
        metavar="ENTRY",
        help="A Gymnasium id, module:callable or file.py:callable, in place of the spec's.",
    ),
]
EnvArgs = Annotated[
    list[str] | None,
    typer.Option(metavar="K=V", help="An argument for the entry point. V is read as YAML."),
]
AllowLosingStarts = Annotated[
    bool, typer.Option("--allow-losing-starts", help="Accept start states that lose.")
]


def protect(output: Path, suffix: str, is_same_kind: Callable[[Path], bool]) -> None:
    """Refuse an output path that would overwrite a file of another kind, such as a spec."""
    has_content = output.is_file() and output.stat().st_size > 0
    if has_content and output.suffix != suffix and not is_same_kind(output):
        raise SpecError(
            f"-o {output}: that would overwrite a file of another kind. Name a {suffix} file."
        )


def env_kwargs(pairs: list[str] | None) -> dict[str, object]:
    """Parse the KEY=VALUE pairs of --env-arg, reading each value as YAML."""
    kwargs: dict[str, object] = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals or not key.isidentifier() or key in kwargs:
            raise SpecError(f"--env-arg {pair}: write KEY=VALUE, once for each key.")
        problems = Problems(f"--env-arg {key}")
        kwargs[key] = read_yaml(text, problems)
        problems.raise_any()
    return kwargs
