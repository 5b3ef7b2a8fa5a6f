"""A shield over all lanes of a vector environment at once."""
