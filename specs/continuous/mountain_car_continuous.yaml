# Keep clear of the wall on the left, with a continuous force.
env: {entry_point: MountainCarContinuous-v0}
state:
  position: {at: "env.state[0]", range: [-1.2, 0.6], cells: 200}
  speed: {at: "env.state[1]", range: [-0.07, 0.07], cells: 200}
actions: {cells: 8}
ltl: G(position > -1.1)
