"""Weights, config and vocabulary from Google, Model Garden and Hugging Face."""
