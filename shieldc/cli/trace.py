"""Define `shieldc trace`, the command that shows what shieldc takes a simulator to compute."""

from pathlib import Path
from typing import Annotated

import typer

import shieldc
from shieldc.cli import options, terminal


def trace(
    spec: Annotated[Path, typer.Argument(help="A YAML safety spec.")],
    env: options.Env = None,
    env_arg: options.EnvArgs = None,
) -> None:
    """Print the program that the simulator's reset and step trace to."""
    with terminal.reporting_errors(False), terminal.working():
        text = shieldc.trace(spec, env, env_kwargs=options.env_kwargs(env_arg))
    terminal.say(text)
