"""Runs a converted function under `torch.compile`, whose tracer cannot follow our runtime.

Dynamo hands the call over. We run its Python once onto a tape, and give dynamo one graph node
that plays the tape, guards on what the call could read, and the writes that it made.
"""
