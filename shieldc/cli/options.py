"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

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

_SOURCE_SUFFIXES = (".yaml", ".yml", ".json", ".py")


def protect_inputs(output: Path, source: Path) -> None:
    is_source = output.is_file() and output.suffix in _SOURCE_SUFFIXES
    if is_source or output.resolve() == source.resolve():
        raise SpecError(f"-o {output}: that would overwrite a source file. Give another name.")


def env_kwargs(pairs: list[str] | None) -> dict[str, Any]:
    kwargs: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals or not key.isidentifier() or key in kwargs:
            raise SpecError(f"--env-arg {pair}: write KEY=VALUE, once for each key.")
        problems = Problems(f"--env-arg {key}")
        kwargs[key] = read_yaml(text, problems)
        problems.raise_any()
    return kwargs
