"""Read the tables that simulators expose. Nothing here knows of Gymnasium, or of wrappers."""

from shieldc_runtime.tables.exposed import has_own_table, p_of, read_own_table, table_attributes
from shieldc_runtime.tables.forms import NoTarget, read_p
from shieldc_runtime.tables.tiles import read_tiles

__all__ = [
    "NoTarget",
    "has_own_table",
    "p_of",
    "read_own_table",
    "read_p",
    "read_tiles",
    "table_attributes",
]
