"""Tables of categories, numbers and dates, to and from a matrix of floats."""
