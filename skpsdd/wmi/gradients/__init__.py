"""Fitting by gradients.

`objective` is the loss, and `solvers` follow its relaxed gradient, as the paper does. On the hard
loss, `linear` parameters are solved for, and the others take `newton` steps.
"""
