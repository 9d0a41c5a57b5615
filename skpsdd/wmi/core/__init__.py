"""Reading a model and computing its queries.

`declarations` and `language` check a model, `table` takes its columns, and `query` finds what can
be integrated exactly. `plan` groups the atoms and compiles a `circuit` for each rule, and
`evaluation` runs it on a block of rows and draws.
"""
