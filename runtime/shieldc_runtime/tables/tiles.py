"""Read the map of a grid world, which has a letter for each state."""

import numpy as np

from shieldc_runtime.core.records import Ints


def read_tiles(simulator: object, n_states: int) -> Ints | None:
    """Return the map `desc` as rows of code points, if it has one tile for each state."""
    desc = getattr(simulator, "desc", None)
    if desc is None:
        return None
    try:
        tiles = np.asarray(desc)
        if tiles.dtype == "S1" and tiles.ndim == 2:
            codes = tiles.view(np.uint8).astype(np.uint32)
        else:
            text = np.ascontiguousarray(tiles.astype(str))
            codes = text.astype(f"U{np.strings.str_len(text).max()}").view(np.uint32)
            codes = codes.reshape(len(tiles), -1)
    except (TypeError, ValueError):
        return None
    return codes if codes.size == n_states else None
