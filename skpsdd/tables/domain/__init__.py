"""What a row may be: its columns, the hidden ones, the rules, and the ties among them."""
