"""Cleaning and tokenizing, as TensorFlow ops that an export carries with it."""
