"""What is known of rows, and whether they can obey the rules."""
