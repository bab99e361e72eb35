"""Loops and array operations as machine code of our own. Nothing here knows a framework.

A program is a graph (`ir`). `passes` rewrite it, `lowering` turns its arrays into loops over
memory, `gradients` transposes those, `analysis` finds the iterations that are independent, `llvm`
writes the code and `cpu` runs it. `kernel.py` puts those steps together. `gpu` only makes a plan.
"""
