"""Work out all the code and data that a model depends on, and what its starts must have.

Whatever a step can read is **bound** to its value at synthesis, unless it is seen to change in
play. What does change is a part of the simulator's state, and is checked at each start instead.
For a traced model the search says which is which. For any other, the probe's play does.
"""

from shieldc.model.dependencies.given import GivenModel
from shieldc.model.dependencies.surveyor import Surveyor
from shieldc.model.dependencies.traced import of_traced_model

__all__ = ["GivenModel", "Surveyor", "of_traced_model"]
