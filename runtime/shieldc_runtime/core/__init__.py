"""The records that a shield is made of. They know nothing of files or of Gymnasium."""
