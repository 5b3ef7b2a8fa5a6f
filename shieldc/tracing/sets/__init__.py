"""Keep a model from resting on the order of a set, which no copy or other process would share.

That order depends on all that was ever added and removed, and for texts on the process. So a step
may go through a set only where its code cannot tell the order, or where every order is tried.
"""
