"""Write a shield to an HDF5 file, and read it back."""
