"""Hyperparameter search, with one ordinary run a trial."""
