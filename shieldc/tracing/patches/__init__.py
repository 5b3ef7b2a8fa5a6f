"""What takes the place of generators, functions and modules while a simulator is traced."""
