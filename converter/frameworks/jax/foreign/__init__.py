"""Routines that run on the host, the functions that they call back, and their derivatives."""
