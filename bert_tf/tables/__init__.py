"""Read users' files as tables of strings, and write tables back. Nothing here loads TensorFlow."""
