"""Write a shield as C99."""
