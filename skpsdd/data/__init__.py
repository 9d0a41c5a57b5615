"""What users hand in: the names of columns, validation, and packed rows."""
