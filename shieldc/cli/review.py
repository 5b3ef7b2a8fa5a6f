"""Define the commands that examine a compiled shield."""

import ast
import re
from dataclasses import asdict
from pathlib import Path
from tarfile import is_tarfile
from typing import TYPE_CHECKING, Annotated, Any

import typer

import shieldc
from shieldc.cli import options, terminal
from shieldc.cli.process import NO, YES
from shieldc_runtime import ArgumentError, Shield
from shieldc_runtime.artifact.container import is_hdf5

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Output = Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The file to write.")]


def verify(
    artifact: options.Artifact,
    spec: Annotated[
        Path | None, typer.Option(help="Also check that this spec still gives the artifact.")
    ] = None,
    env: options.Env = None,
    env_arg: options.EnvArgs = None,
    allow_losing_starts: options.AllowLosingStarts = False,
    as_json: options.Json = False,
) -> None:
    """Check the digest, and that the table keeps its guarantee."""
    with terminal.reporting_errors(as_json), terminal.working():
        kwargs = options.env_kwargs(env_arg)
        report = shieldc.verify(
            artifact, spec, env, env_kwargs=kwargs, allow_losing_starts=allow_losing_starts
        )
    _print(report, as_json)
    raise typer.Exit(YES if report.ok else NO)


def inspect(artifact: options.Artifact, as_json: options.Json = False) -> None:
    """Show the guarantee, sizes, hashes and origin."""
    with terminal.reporting_errors(as_json), terminal.working():
        report = shieldc.inspect(artifact)
    _print(report, as_json)


def explain(
    source: Annotated[Path, typer.Argument(metavar="SPEC_OR_ARTIFACT")],
    state: Annotated[
        str | None,
        typer.Option(
            metavar="NUMBER|NAME=VALUE,...",
            help="Default: the first start that loses, or the first start.",
        ),
    ] = None,
    monitor: Annotated[
        str | None, typer.Option(help="A monitor state's name or position. Default: as at reset.")
    ] = None,
    action: Annotated[
        str | None,
        typer.Option(metavar="NUMBER|A,B,...|AGENT=A,...", help="Explain this action alone."),
    ] = None,
    env: options.Env = None,
    env_arg: options.EnvArgs = None,
    as_json: options.Json = False,
) -> None:
    """Say why a start, state or action loses."""

    shield: Shield | Path = source
    with terminal.reporting_errors(as_json), terminal.working():
        if source.suffix != ".h5" and not is_hdf5(source):
            kwargs = options.env_kwargs(env_arg)
            shield = shieldc.synthesize(
                source, env, allow_losing_starts=True, env_kwargs=kwargs, warn=False
            )
        elif env or env_arg:
            raise ArgumentError("--env and --env-arg go with a spec. An artifact has its model.")
        report = shieldc.explain(
            shield, _value("--state", state), monitor, _value("--action", action)
        )
    _print(report, as_json)


def simulate(
    artifact: options.Artifact,
    spec: Annotated[Path, typer.Option(help="The spec that names the environment.")],
    policy: Annotated[
        str | None,
        typer.Option(metavar="random|reckless|MODULE:FN", help="Default: random and reckless."),
    ] = None,
    episodes: Annotated[
        int | None,
        typer.Option(
            min=1, help="For each policy. Default: 200, or enough to show twice the risk."
        ),
    ] = None,
    max_steps: Annotated[
        int | None, typer.Option(min=1, help="Of an episode. Default: 500, or a deadline.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    env: options.Env = None,
    env_arg: options.EnvArgs = None,
    as_json: options.Json = False,
) -> None:
    """Play on the real environment, shielded beside unshielded."""
    with terminal.reporting_errors(as_json), terminal.working():
        report = shieldc.simulate(
            artifact,
            spec,
            env,
            env_kwargs=options.env_kwargs(env_arg),
            policy=policy,
            episodes=episodes,
            max_steps=max_steps,
            seed=seed,
        )
    _print(report, as_json)
    raise typer.Exit(YES if report.ok else NO)


def diff(old: options.Artifact, new: options.Artifact, as_json: options.Json = False) -> None:
    """List what became allowed or blocked."""
    with terminal.reporting_errors(as_json), terminal.working():
        report = shieldc.diff(old, new)
    _print(report, as_json)
    raise typer.Exit(YES if report.same else NO)


def plot(
    artifact: options.Artifact,
    output: Output,
    shape: Annotated[
        str | None, typer.Option(metavar="ROWSxCOLS", help="For a grid that does not say so.")
    ] = None,
) -> None:
    """Draw the region, the allowed moves and the monitor, as PNG or SVG."""
    with terminal.reporting_errors(as_json=False):
        sides = re.fullmatch(r"(\d{1,9})[xX\u00d7](\d{1,9})", shape or "")
        if shape is not None and sides is None:
            raise ArgumentError(f"--shape takes ROWSxCOLS, such as 9x9, not {shape!r}.")
        has_map = shieldc.plot(artifact, output, (int(sides[1]), int(sides[2])) if sides else None)
    lack = ": the monitor alone. A map needs --shape, or a state of one or two whole numbers."
    terminal.say(f"Wrote {output}{'' if has_map else lack}")


def export(
    artifact: options.Artifact,
    output: Output,
    format: Annotated[str, typer.Option(metavar="umb|c", help="The format to write.")] = "umb",
) -> None:
    """Write the product as an MDP for Storm and PRISM, or the shield as C."""
    with terminal.reporting_errors(as_json=False), terminal.working():
        if format == "umb":
            options.protect(output, ".umb", is_tarfile)
        shieldc.export(artifact, output, format)
    terminal.say(f"Wrote {output}" + (f" and {output.with_suffix('.h')}" if format == "c" else ""))


def _value(option: str, text: str | None) -> Any:
    """Read a number, a list of them, or values by name, as reports print them."""
    if text is None:
        return None
    try:
        if "=" not in text:
            is_list = option == "--action" and re.search(r"[,\[]", text)
            return list(map(int, text.strip("[]() ").split(","))) if is_list else int(text)
        # A name need not be Python's, as an agent may be called `0` or `red-1`.
        _, *named = re.split(r"(?:^|,)\s*([^\s,='\"()\[\]]+)\s*=", text)
        pairs = zip(named[::2], named[1::2], strict=True)
        return {name: ast.literal_eval(value.strip()) for name, value in pairs}
    except (SyntaxError, ValueError):
        raise ArgumentError(
            f'{option} takes a number, or values by name as in "a=2, b=3", not {text!r}.'
        ) from None


def _print(report: "DataclassInstance", as_json: bool) -> None:
    if as_json:
        terminal.say_json(asdict(report))
    else:
        terminal.say(str(report))
