"""Learning over binned columns: Bayesian networks of decision trees, compiled into circuits."""
