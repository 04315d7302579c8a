"""The command lines and file layouts of Google's run_classifier.py, on our pipeline."""
