# The pole stays up. The cart may still run off its track.
env: {entry_point: CartPole-v1}
state:
  angle: {at: "env.state[2]", range: [-0.21, 0.21], cells: 100}
  spin: {at: "env.state[3]", range: [-3, 3], cells: 100}
ltl: G(angle > -0.2094 & angle < 0.2094)
