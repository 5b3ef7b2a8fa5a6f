# Never go over 21.
env: {entry_point: Blackjack-v1}
state:
  total: observation[0]
  shown: observation[1]
  ace: observation[2]
explore:
  ignore: [player, dealer]  # the cards themselves; only their sums count
ltl: G(total <= 21)
