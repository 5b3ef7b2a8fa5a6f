"""These constants bound the compiler's input and work. docs/spec.md lists them."""

PROBE_STEPS = 20_000  # by default
SPEC_BYTES = 16 << 20
SPEC_VALUES = 2_000_000  # with every alias expanded
SPEC_DEPTH = 50
FORMULA_CHARACTERS = 100_000
FORMULA_DEPTH = 100
FORMULA_WORK = 5_000_000  # obligations handled while compiling one formula
MONITOR_STATES = 50_000
MONITOR_ENTRIES = 50_000_000  # monitor states x letters
RISK_TRANSITIONS = 500_000_000  # in the product, outside the winning region
RISK_BOUNDS = 250_000_000  # (horizon + 1) x monitor states x states
RISK_WORK = 10_000_000_000  # outcomes swept in one component, before its bound is left as it is
RISK_SWEEPS = 200_000
EXPLORED_STATES = 1_000_000  # by default
EXPLORED_FLOAT_STATES = 20_000  # by default, where the key is an observation of floats
RESETS = 1_000_000
HORIZON = 1_000_000
TABLE_ENTRIES = 2_000_000_000  # monitor states x states x actions
SIMULATED_EPISODES = 100_000  # by default, for each policy
SIMULATED_STEPS = 5_000_000  # by default, for each policy
TRACED_RUNS = 200_000  # ways in which the draws of one step, or of reset, can fall
LOOP_STATES = 96  # different states in which one run may pass the head of a loop that draws
HIDDEN_VARIANTS = 50_000  # beyond ten for each state
SIGNAL_BITS = 18  # so that codes differ by more than the tolerance on rewards
