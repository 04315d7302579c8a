"""Tools around fine-tuning: baselines, suspect labels and the search for options."""
