# An environment of your own, in a file beside its spec.
env:
  entry_point: water_tank.py:WaterTank
  kwargs: {capacity: 20}
label_fn: env.labels
dfa:
  states: [fine, failed]
  initial: fine
  accepting: [failed]
  transitions:
    - {from: fine, to: failed, when: dry | overflow}
