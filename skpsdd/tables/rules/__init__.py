"""Rules over values: reading them, their atoms, and their translation to bins."""
