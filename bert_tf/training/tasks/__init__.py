"""What a run can be trained for. Each module builds a `TrainingTask`."""
