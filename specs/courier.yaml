# A random simulator with no table. The observation is the state.
env: {entry_point: courier.py:Courier}
labels:
  fell: {info: fell}
ltl: G !fell
