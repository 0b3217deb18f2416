"""Reading a Bambi model: its PyMC graph, and its terms at new rows."""
