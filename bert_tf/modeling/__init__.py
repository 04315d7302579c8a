"""The encoder, heads and classifier, in `keras.ops` alone."""
