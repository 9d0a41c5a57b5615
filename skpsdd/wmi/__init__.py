"""Differentiable weighted model integration (Zuidberg Dos Martires).

Reading: `declarations` and `language` check a model, `table` takes its columns, and `query` finds
what can be integrated exactly. `plan` groups the atoms and compiles a `circuit` for each rule, and
`evaluation` runs it on a block of rows and draws.

Without data, `model` averages over `draws`, which reach rare events through `subsets`, guided by
a `distance`.

With data, `objective` is the loss and `solvers` follow its relaxed gradient, as the paper does.
`search` minimises the hard loss: it solves for `linear` parameters, `scans` the `thresholds`, and
polishes by `newton` steps. `diagnosis` gives the standard errors and the warnings.
"""
