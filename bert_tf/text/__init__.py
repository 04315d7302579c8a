"""Cleaning rules and tokenizer settings as data, and the two engines that run them.

`graph_engine` uses TensorFlow's ops, for records and the SavedModel. `library_engine` uses RE2 and
`tokenizers`, for everything else. No other module here needs TensorFlow.
"""
