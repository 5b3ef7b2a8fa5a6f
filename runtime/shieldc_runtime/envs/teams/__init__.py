"""A shield over a coalition of agents in a game. Only this package needs PettingZoo."""
