"""Cheaper models than a fine-tuned BERT, and the label errors that they find."""
