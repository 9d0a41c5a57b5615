"""Between a table's values and a circuit's bins: rules over values, drawing, imputing, repair."""
