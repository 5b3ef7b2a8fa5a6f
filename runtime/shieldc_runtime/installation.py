"""Notice when both distributions have written this package into the same place."""

import warnings
from pathlib import Path


def warn_if_installed_twice(packages: Path) -> None:
    """Warn if the folder `packages` has both `shieldc` and `shieldc-runtime` installed."""
    found = {path.name.partition("-")[0] for path in packages.glob("shieldc*.dist-info")}
    if found >= {"shieldc", "shieldc_runtime"}:
        warnings.warn(
            "Both shieldc and shieldc-runtime are installed, and each overwrites the other's "
            "files. Run `pip uninstall shieldc shieldc-runtime`, then install one of them: "
            "shieldc includes the runtime.",
            RuntimeWarning,
            stacklevel=3,
        )
