"""`Prior`, its text form, and its conversion from PyMC's distributions."""
