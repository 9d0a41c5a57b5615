"""Differentiable weighted model integration (Zuidberg Dos Martires).

The `core` computes queries. Without data, `model` averages them over draws that reach `rare`
events. With data, `estimators` fit by `gradients`, search the `thresholds`, and give a `diagnosis`.
"""
