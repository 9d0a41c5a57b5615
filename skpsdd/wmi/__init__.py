"""Differentiable weighted model integration (Zuidberg Dos Martires).

`language` reads a model, `query` finds what can be integrated exactly, `plan` groups the atoms
and compiles a `circuit` for each rule, and `evaluation` runs it on a block of rows and draws.
"""
