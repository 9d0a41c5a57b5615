"""Tables of categories, numbers and dates. Each folder uses only those below it.

``cleaning``   imputing, repair and wrong cells, over `inference` and one model of errors
``inference``  from a model and evidence to scores, draws and posteriors
``learn``      from a domain and rows to circuits
``discover``   from rows to a domain, and from rows to rules
``domain``     what a row may be. It has no rows, never changes, and is what a model saves.
"""
