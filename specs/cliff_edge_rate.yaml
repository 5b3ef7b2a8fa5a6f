# At most one step in five on the edge of the cliff, or over it.
env:
  entry_point: CliffWalking-v1
labels:
  edge: {states: [25, 26, 27, 28, 29, 30, 31, 32, 33, 34]}
  cliff: {reward: -100}
frequency: {unsafe: edge | cliff, alpha: 0.2, burst: 2}
