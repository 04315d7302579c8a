"""Scores, their intervals, and calibration, from arrays of labels and answers."""
