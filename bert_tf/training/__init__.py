"""Strategies, the training step, its schedule, and the run folder."""
