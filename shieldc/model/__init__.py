"""Turn a source's draft into a labelled model, and check it against the simulator."""
