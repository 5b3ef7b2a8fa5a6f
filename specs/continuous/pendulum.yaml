# A speed limit.
env: {entry_point: Pendulum-v1}
state:
  angle: {at: "env.state[0]", range: [-pi, pi], cells: 200, wrap: true}
  speed: {at: "env.state[1]", range: [-8, 8], cells: 200}
actions: {cells: 8}
ltl: G(speed >= -7 & speed <= 7)
