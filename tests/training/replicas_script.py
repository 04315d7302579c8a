"""Trains on two logical CPUs, with each list of flags in turn. Run as a second process."""

import json
import sys

import tensorflow as tf

from bert_tf.options.train import TrainOptions
from bert_tf.progress import Progress
from bert_tf.train import main
from bert_tf.training.devices import connect
from bert_tf.training.step import part_seed, replica_seed

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
for flags in json.loads(sys.argv[1]):
    main(flags)

# Then the dropout seeds of two steps and two micro-batches, on each replica.
strategy = connect(TrainOptions(output_dir="unused"), Progress()).strategy
seeds = [
    strategy.run(lambda step=step, part=part: part_seed(replica_seed(42, step), part))
    for step in range(2)
    for part in range(2)
]
print(json.dumps([x.numpy().tolist() for seed in seeds for x in seed.values]))
