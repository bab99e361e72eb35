"""Sizes that stand for any value, so that one trace and one kernel serve many calls.

A `Dim` computes and compares as an int. It answers a comparison as the call that is being
traced would, and its `Region` notes that answer as a guard, unless earlier ones imply it.
"""
