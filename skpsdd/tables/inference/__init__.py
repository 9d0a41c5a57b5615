"""From a model and evidence to scores, draws and posteriors."""
