# Keep clear of the wall on the left.
env: {entry_point: MountainCar-v0}
state:
  position: {at: "env.state[0]", range: [-1.2, 0.6], cells: 400}
  speed: {at: "env.state[1]", range: [-0.07, 0.07], cells: 400}
ltl: G(position > -1.1)
