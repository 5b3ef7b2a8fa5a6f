# The ball never comes to rest. With cells twice as wide, nothing wins.
env: {entry_point: bouncing_ball.py:BouncingBall}
state:
  speed: {at: env.speed, range: [-15, 15], cells: 3000}
  height: {at: env.height, range: [0, 12], cells: 1200}
labels:
  stopped: {terminated: true}
ltl: G !stopped
