"""The solvers find what is safe, and how great a risk is, from arrays alone.

They work on the product of a model and a monitor. Its state `q * S + s` pairs monitor state `q`
with model state `s`. A choice is a state with an action, and an outcome (an edge) is one thing
that a choice can lead to. Shapes are given in S states, A actions, E outcomes, Q monitor states,
L letters (the sets of labels that the monitor reads) and W words in a bit set.
"""
