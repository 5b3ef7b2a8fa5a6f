"""Write a shield in the formats of other tools."""
