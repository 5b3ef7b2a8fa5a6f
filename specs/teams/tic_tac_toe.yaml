# The second player never loses, however the first plays. Needs pettingzoo[classic].
env: {entry_point: pettingzoo.classic.tictactoe.tictactoe:env}
coalition: [player_2]
state:
  board: env.board.squares
labels:
  lost: {reward: -1}
ltl: G !lost
