"""The step itself, on one device."""

import functools
import os

import keras
import numpy as np
import pytest
import tensorflow as tf

from bert_tf.artifacts.metadata import HistoryEntry
from bert_tf.artifacts.target import SingleLabel
from bert_tf.data.batches import BatchPlan, replica_batches
from bert_tf.data.examples import Examples
from bert_tf.data.sampler import sequential_sampler
from bert_tf.modeling.dropout import Seeds
from bert_tf.options.train import TrainOptions
from bert_tf.pretrained.weights import model_tensors
from bert_tf.text.graph_engine import pad
from bert_tf.training.devices import Devices, can_compile
from bert_tf.training.evaluator import Evaluator
from bert_tf.training.optimization import Optimizer, Schedule
from bert_tf.training.step import Trainer, part_seed
from bert_tf.training.tasks.classify import label_loss
from tests import support

NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
LENGTHS = [3, 20, 5, 9, 17, 4, 4, 12, 20, 19, 18, 6, 7, 8, 2, 11]


def options(**flags):
    flags = {"train_batch_size": 16, "learning_rate": 1e-2} | flags
    return TrainOptions(output_dir="unused", **flags).with_preset("plain", 16, 2)


def examples(lengths=LENGTHS):
    return Examples.from_sequences(support.sequences(lengths), np.arange(len(lengths)) % 3)


def devices(use_xla=False, precision="float32"):
    return Devices(
        tf.distribute.OneDeviceStrategy("CPU"), "CPU", precision, use_xla, has_xla=can_compile()
    )


def trainer_for(model, data, hardware, **flags):
    given = options(**flags)
    parts, size = given.gradient_accumulation_steps, given.train_batch_size
    layout = BatchPlan.fitting(data.lengths, size, 1, parts, hardware.use_xla)
    make = functools.partial(replica_batches, sequential_sampler(data), layout, 0)
    batches = hardware.distributed(make)
    optimizer = Optimizer(model, given)
    objective = label_loss(SingleLabel(("a", "b", "c")), given.label_smoothing)
    return Trainer(
        model,
        objective,
        optimizer,
        batches,
        layout,
        Schedule(-(-len(data) // size), given),
        hardware,
        given,
    ), optimizer


@functools.cache
def by_the_book(head, smoothing):
    """Two steps of clipped AdamW in NumPy, on padded batches, with Keras' loss."""
    model, inputs = support.tiny_model(head, **NO_DROPOUT), pad(support.sequences(LENGTHS))
    loss_of = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=smoothing)
    new = {id(v) for v in model.weights} - {id(v) for v in model.encoder.weights}
    moments = {id(v): [0, 0] for v in model.trainable_weights}
    for step, base_rate in ((1, 1e-2), (2, 1e-2 * 2 / 3)):
        with tf.GradientTape() as tape:
            loss = loss_of(tf.one_hot(np.arange(16) % 3, 3), model(inputs))
        gradients = [
            tf.convert_to_tensor(x).numpy() for x in tape.gradient(loss, model.trainable_weights)
        ]
        norm = np.sqrt(sum(np.square(gradient).sum() for gradient in gradients))
        assert norm > 0.01
        for variable, gradient in zip(model.trainable_weights, gradients, strict=True):
            gradient, (m, v) = gradient * 0.01 / norm, moments[id(variable)]
            m, v = moments[id(variable)] = 0.9 * m + 0.1 * gradient, 0.999 * v + 0.001 * gradient**2
            change = m / (np.sqrt(v) + 1e-6) * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
            decay = 0 if variable.name in ("bias", "gamma", "beta") else 0.01
            rate = base_rate * (0.1 if head != "dense" and id(variable) in new else 1)
            variable.assign(variable.numpy() - rate * (change + decay * variable.numpy()))
    return model_tensors(model)


@pytest.mark.parametrize(
    ("head", "use_xla", "parts", "smoothing"),
    [
        ("dense", False, 1, 0),
        ("dense", False, 3, 0.2),
        pytest.param("dense", True, 2, 0, marks=pytest.mark.cpu_xla),
        pytest.param("bilstm_attention", True, 2, 0, marks=pytest.mark.cpu_xla),
    ],
)
def test_two_steps_equal_adamw_by_the_book(head, use_xla, parts, smoothing):
    model = support.tiny_model(head, **NO_DROPOUT)
    flags = {"gradient_accumulation_steps": parts, "label_smoothing": smoothing, "head": head}
    trainer, _ = trainer_for(model, examples(), devices(use_xla), max_grad_norm=0.01, **flags)
    trainer.train(tf.constant(2))
    assert support.largest_difference(model_tensors(model), by_the_book(head, smoothing)) < 2e-5


def test_one_cpus_batches_have_no_tuner_to_wait_for():
    trainer, _ = trainer_for(support.tiny_model(), examples(), devices())
    assert trainer.train_dataset.options().autotune.enabled is False


def test_no_two_draws_of_a_step_share_a_seed_across_its_micro_batches():
    parts = [Seeds(part_seed(tf.constant([7, 0]), tf.constant(part))) for part in range(3)]
    assert len({tuple(seeds.next().numpy()) for seeds in parts for _ in range(5)}) == 15


def test_with_zero_gradients_only_matrices_decay():
    model = support.tiny_model()
    before = model_tensors(model)
    Optimizer(model, options()).update(
        [tf.zeros(v.shape) for v in model.trainable_weights], tf.constant(1.0)
    )
    for name, tensor in model_tensors(model).items():
        spared = "LayerNorm" in name or name.endswith("bias")
        np.testing.assert_allclose(tensor, before[name] * (1 if spared else 0.99), rtol=1e-6)


def test_frozen_layers_do_not_move_and_have_no_backward_pass_or_moments():
    def backward_products(model):
        trainer, optimizer = trainer_for(model, examples(), devices())
        batch = next(iter(trainer.train_dataset))
        graph = (
            tf.function(trainer.compute_gradients, autograph=False)
            .get_concrete_function(batch, tf.constant([1, 2]))
            .graph
        )
        names = [op.name for op in graph.get_operations() if "MatMul" in op.type]
        return trainer, optimizer, sum(name.startswith("gradient_tape") for name in names)

    model = support.tiny_model()
    model.encoder.freeze(1)
    before = model_tensors(model)
    trainer, optimizer, products = backward_products(model)
    assert products < backward_products(support.tiny_model())[2] - 15  # A layer has 16.
    assert len(optimizer._moments) == 16 + 2 + 2
    trainer.train(tf.constant(1))
    for name, tensor in model_tensors(model).items():
        frozen = "embeddings" in name or "layer_0" in name
        assert name.endswith("key/bias") or np.array_equal(tensor, before[name]) == frozen, name


@pytest.mark.cpu_xla
def test_float16_skips_an_overflowing_update_and_halves_the_loss_scale():
    model = support.tiny_model(precision="float16")
    trainer, optimizer = trainer_for(
        model, examples(), devices(True, "float16"), num_train_epochs=50
    )
    before = model_tensors(model)
    optimizer.loss_scale.assign(2.0**40)
    first_loss = trainer.train(tf.constant(1))["loss_sum"]
    assert float(optimizer.loss_scale) == 2.0**39
    assert support.largest_difference(model_tensors(model), before) == 0
    optimizer.loss_scale.assign(2.0**15)
    trainer.train(tf.constant(30))
    assert trainer.train(tf.constant(1))["loss_sum"] < first_loss / 2


@pytest.mark.cpu_xla
def test_the_accelerator_step_compiles_a_fixed_few_times_over_200_mixed_batches(
    tiny_records, tmp_path
):
    flags = {
        "use_xla": True,
        "iterations_per_loop": 50,
        "train_batch_size": 6,
        "num_train_epochs": 5,
    }
    dumping = f"--xla_dump_to={tmp_path} --xla_dump_hlo_as_text"
    result = support.python(
        *[
            "-m",
            "bert_tf.train",
            *support.flags(data_dir=tiny_records, output_dir=tmp_path / "run", **flags),
        ],
        env=os.environ | {"XLA_FLAGS": f"{os.environ.get('XLA_FLAGS', '')} {dumping}"},
    )
    assert "200 steps" in result.stderr
    assert result.returncode == 0, result.stderr
    compiled = [path.name for path in tmp_path.glob("*before_optimizations.txt")]
    for function in ("gradients", "update", "outputs"):
        assert sum(function in name for name in compiled) == 1, compiled
    assert len(compiled) == 4  # With the one that takes XLA's start-up message.


@pytest.mark.parametrize(
    ("count", "use_xla"),
    [(1, False), (33, False), pytest.param(33, True, marks=pytest.mark.cpu_xla)],
)
def test_the_scorer_scores_each_row_once_and_in_order(count, use_xla):
    lengths = (LENGTHS * 3)[:count]
    model = support.tiny_model()
    scorer = Evaluator.of_logits(model, examples(lengths), 16, devices(use_xla))
    for _ in range(2):
        np.testing.assert_allclose(
            scorer.outputs(), model(pad(support.sequences(lengths))), atol=1e-5
        )


def test_the_rate_warms_up_for_a_tenth_and_falls_linearly():
    schedule = Schedule(100, options(learning_rate=1, num_train_epochs=1))
    rates = np.array([schedule.learning_rate(step) for step in range(100)])
    np.testing.assert_allclose(rates[:11], np.arange(1, 12) / 11, rtol=1e-6)
    np.testing.assert_allclose(rates[10:], np.arange(90, 0, -1) / 90, rtol=1e-6)
    assert [schedule.next_evaluation(step) for step in (0, 49, 50)] == [50, 50, 100]


def test_the_rate_halves_on_a_plateau_and_patience_ends_the_run():
    schedule = Schedule(
        100, options(learning_rate=1, schedule="plateau", early_stopping_patience=3)
    )
    scores = [0.5, 0.6, 0.55, 0.58, 0.7, 0.6, 0.6, 0.6]
    history = [
        HistoryEntry(i, dev={"macro_f1": score, "loss": 1}) for i, score in enumerate(scores)
    ]
    course = [
        (schedule.follow(history[:n], "macro_f1"), float(schedule.learning_rate(200)))
        for n in range(1, 9)
    ]
    assert [rate for _, rate in course] == [1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25]
    assert [goes_on for goes_on, _ in course] == [True] * 7 + [False]
