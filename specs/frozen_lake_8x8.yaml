# Never fall into a hole, however the ice slips.
env:
  entry_point: FrozenLake8x8-v1
labels:
  hole: {tiles: H}
dfa:
  states: [safe, fell]
  initial: safe
  accepting: [fell]  # accepting means violated
  transitions:
    - {from: safe, to: fell, when: hole}
