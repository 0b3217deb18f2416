"""Reading a user's PyMC model: its links, its ranges, and the families that it is made of."""
