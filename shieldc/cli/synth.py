"""Define `shieldc synth`, the command that compiles specs."""

import os
from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from typing import Annotated, Any

import typer

import shieldc
from shieldc import limits
from shieldc.cli import options, terminal
from shieldc.cli.process import YES
from shieldc.errors import SpecError
from shieldc_runtime.artifact.container import is_hdf5


def synth(
    specs: Annotated[list[Path], typer.Argument(metavar="SPEC...", help="YAML safety specs.")],
    output: Annotated[
        str | None,
        typer.Option(
            "-o", "--output", metavar="FILE_OR_DIR", help="Default: <spec name>.h5, here."
        ),
    ] = None,
    env: options.Env = None,
    env_arg: options.EnvArgs = None,
    allow_losing_starts: options.AllowLosingStarts = False,
    probe_steps: Annotated[
        int, typer.Option(min=0, help="Simulator steps to compare with the model.")
    ] = limits.PROBE_STEPS,
    jobs: Annotated[
        int, typer.Option(min=1, max=256, help="Processes to replay slow steps in.")
    ] = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to explore on.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Compile each spec to a shield."""
    with terminal.reporting_errors(as_json):
        artifacts = _artifact_paths(specs, output)
        env_kwargs = options.env_kwargs(env_arg)
    reports: list[dict[str, Any]] = []
    for spec, artifact in zip(specs, artifacts, strict=True):
        try:
            with terminal.working():
                shield = shieldc.synthesize(
                    spec,
                    env,
                    allow_losing_starts=allow_losing_starts,
                    probe_steps=probe_steps,
                    env_kwargs=env_kwargs,
                    jobs=jobs,
                    scheduler=scheduler,
                    warn=False,  # The summary has them.
                )
                summary = shieldc.summarize(shield)
                shield.save(artifact)
        except terminal.FAILURES as error:
            terminal.say(terminal.message(error), error=True)
            result = {"exit_code": terminal.exit_code(error), "error": terminal.message(error)}
        else:
            result = {"exit_code": YES, "artifact": str(artifact), **asdict(summary)}
            if not as_json:
                terminal.say(f"{spec} -> {artifact}\n{indent(str(summary), '  ')}")
        reports.append({"spec": str(spec), **result})
    codes = [report["exit_code"] for report in reports]
    if as_json:
        terminal.say_json({"exit_code": max(codes), "specs": reports})
    elif len(specs) > 1:
        terminal.say(f"{codes.count(YES)} of {len(specs)} specs compiled.")
    raise typer.Exit(max(codes))


def _artifact_paths(specs: list[Path], output: str | None) -> list[Path]:
    place = Path(output or ".")
    is_folder = output is None or place.is_dir() or output.endswith(("/", os.sep))
    if not is_folder and len(specs) > 1 and (place.suffix == ".h5" or place.exists()):
        raise SpecError(f"-o {output}: several specs need a folder, not a file.")
    paths = [place / f"{spec.stem}.h5" for spec in specs] if is_folder or specs[1:] else [place]
    for spec, path in zip(specs, paths, strict=True):
        if paths.count(path) > 1:
            raise SpecError(f"Two specs would both be written to {path}. Rename {spec}.")
        options.protect(path, ".h5", is_hdf5)
    return paths
