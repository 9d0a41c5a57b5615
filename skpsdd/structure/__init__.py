"""Structure learners: functions from rows and a constraint to a circuit."""
