"""Recognise the code and the data that a shield's model was derived from.

The compiler and the wrappers run the same walk over an environment. The compiler stores a
fingerprint for each place that the walk visits, and the wrappers compare theirs with those.
"""
