"""Makes staged loops fast: as kernels of our own on a CPU, and as array operations elsewhere.

A loop is staged as the equation `loop_nest`, which holds the plain program. When that is lowered,
it becomes a graph (`lifting`, `graphs`), which is divided between kernels and XLA (`segments`).
"""
