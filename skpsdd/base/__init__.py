"""What every other room stands on: kernels' compilation, saving, arguments and messages."""
