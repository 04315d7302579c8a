"""The predictor, and the exports and service built on it."""
