"""Write a shield for other tools."""

from shieldc_runtime import ArgumentError, Shield
from shieldc_runtime.shield import Path, as_shield


def export(shield: Shield | Path, path: Path, format: str = "umb") -> None:
    """Write a shield in another form.

    Args:
        shield: A shield, or the path of its artifact.
        path: The file to write. For C it is NAME.c, and NAME.h is written beside it.
        format: "umb" is the whole game, unshielded, for Storm and PRISM to solve for themselves.
            "c" is the shield itself, as C99 with no allocation and no dependency.

    Raises:
        ArgumentError: The format is unknown, or the shield is too large for it.
        ArtifactError: The artifact cannot be read, or the file cannot be written.
    """
    from shieldc.exporters import umb
    from shieldc.exporters.c import source

    writers = {"umb": umb.write, "c": source.write}
    if format not in writers:
        raise ArgumentError(f"The formats are 'umb' and 'c', not {format!r}.")
    writers[format](as_shield(shield), path)
