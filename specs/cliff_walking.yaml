# A fall puts the walker back on the start, so no state shows it. Its reward does.
env:
  entry_point: CliffWalking-v1
labels:
  cliff: {reward: -100}
dfa:
  states: [safe, fell]
  initial: safe
  accepting: [fell]
  transitions:
    - {from: safe, to: fell, when: cliff}
