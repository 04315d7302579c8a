"""Read users' files as tables, and write tables back. Nothing here loads TensorFlow."""
