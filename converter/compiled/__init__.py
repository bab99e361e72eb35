"""`converter.function`: what a call reads, its traces, and what it leaves behind."""
