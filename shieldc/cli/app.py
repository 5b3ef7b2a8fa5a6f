"""Gather the commands into one Typer application."""

from typing import Annotated

import typer

import shieldc
from shieldc.cli.review import diff, explain, export, inspect, plot, simulate, verify
from shieldc.cli.synth import synth
from shieldc.cli.trace import trace

app = typer.Typer(
    help="Compile safety shields for reinforcement learning.\n\n"
    "Exit codes: 0 yes, 1 no, 2 bad input or a failure to read or write, 3 a fault in shieldc.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (synth, trace, verify, inspect, explain, simulate, diff, plot, export):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"shieldc {shieldc.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Take the options that come before a command."""
