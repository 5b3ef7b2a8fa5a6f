"""Describe a compiled shield to people."""
