"""Visit the values that a simulator's code can reach, and give each a fingerprint."""
