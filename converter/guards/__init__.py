"""What compiled code must check before it runs: one walk over all that a call can read.

The walk gives paths and kinds of guard to a printer. `function` prints them as Python, and
PyTorch's bridge as dynamo's sources. What the log shows to be read besides becomes conditions.
"""
