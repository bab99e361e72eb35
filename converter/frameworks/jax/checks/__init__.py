"""Checks as values.

A check is one equation. Branches and loops turn those inside them into a result, a `Failure`, and
the outermost converted function reports the first: by one callback, or in Python under `function`.
"""
