#!/usr/bin/env python3
"""Turn a labelled table into TFRecords. The same as `bert-tf prepare`."""

from bert_tf.prepare import main

if __name__ == "__main__":
    main()
