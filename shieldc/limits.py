"""The bounds on input and on work. docs/spec.md lists them."""

PROBE_STEPS = 20_000  # by default
SPEC_BYTES = 16 << 20
SPEC_VALUES = 2_000_000  # with every alias expanded
SPEC_DEPTH = 50
FORMULA_CHARACTERS = 100_000
FORMULA_DEPTH = 100
FORMULA_WORK = 5_000_000  # obligations handled while compiling one formula
MONITOR_STATES = 50_000
MONITOR_ENTRIES = 50_000_000  # monitor states x letters
TABLE_ENTRIES = 2_000_000_000  # monitor states x states x actions
