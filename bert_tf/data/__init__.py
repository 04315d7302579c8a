"""Tables, labels, splits, records and packed batches."""
