"""Tables with several rows for each person or order, modelled by two densities over single rows."""
