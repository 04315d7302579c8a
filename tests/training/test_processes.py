"""Real processes on loopback: several replicas, several workers, and kills."""

import contextlib
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from bert_tf import api
from tests import support

# 33 dev rows, 1 test row, and a last batch of one row, which leaves a replica with nothing.
EXACT = support.QUICK | {
    "dropout": 0,
    "max_grad_norm": 0.01,
    "num_train_epochs": 2,
    "do_train": True,
    "do_predict": True,
}


@pytest.fixture(scope="module")
def records(tmp_path_factory, tiny_checkpoint):
    given = {"dev_file": support.reviews(33, 1), "test_file": support.reviews(1, 2)}
    return api.prepare(
        support.reviews(49),
        tmp_path_factory.mktemp("records"),
        init_checkpoint=tiny_checkpoint,
        **given,
    ).folder


@pytest.fixture(scope="module")
def one_device(records, tmp_path_factory):
    return Path(api.train(records, tmp_path_factory.mktemp("one"), **EXACT))


def assert_same_run(run, expected):
    assert (
        support.largest_difference(support.last_weights(run), support.last_weights(expected)) < 1e-5
    )
    ours, theirs = (json.loads((x / "run.json").read_text())["history"] for x in (run, expected))
    for name in ("train_loss", "dev_loss", "dev_accuracy"):
        np.testing.assert_allclose([x[name] for x in ours], [x[name] for x in theirs], atol=1e-5)
    results = [np.loadtxt(x / "test_results.tsv", ndmin=2) for x in (run, expected)]
    assert results[0].shape == (1, 3)
    np.testing.assert_allclose(*results, atol=1e-4)


@contextlib.contextmanager
def trainers(count, **options):
    """One process, or that many workers. Whichever are left at the end are killed."""
    cluster = {"worker": [f"127.0.0.1:{port}" for port in support.free_ports(count)]}
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "bert_tf.train", *support.flags(**options)],
            env=os.environ
            | {
                "TF_CONFIG": json.dumps(
                    {"cluster": cluster, "task": {"type": "worker", "index": index}}
                )
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for index in range(count)
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def wait_for_a_new_checkpoint(run, processes):
    def current():
        with contextlib.suppress(FileNotFoundError):
            return (run / "state/checkpoint").read_text()

    before, deadline = current(), time.monotonic() + 300
    while current() == before:
        assert time.monotonic() < deadline
        assert all(p.poll() is None for p in processes), [
            p.poll() and p.stdout.read() for p in processes
        ]
        time.sleep(0.005)


def test_two_replicas_update_as_one_device_does_but_draw_their_own_masks(
    records, one_device, tmp_path
):
    commands = [
        support.flags(data_dir=records, output_dir=tmp_path / "plain", **EXACT),
        support.flags(
            data_dir=records,
            output_dir=tmp_path / "parts",
            **EXACT,
            gradient_accumulation_steps=2,
            use_xla=True,
            iterations_per_loop=3,
        ),
    ]
    result = support.python(Path(__file__).with_name("replicas_script.py"), json.dumps(commands))
    assert result.returncode == 0, result.stderr
    assert "Devices: 2 × CPU (MirroredStrategy), float32" in result.stderr
    assert_same_run(tmp_path / "plain", one_device)
    assert_same_run(tmp_path / "parts", one_device)
    seeds = json.loads(result.stdout.splitlines()[-1])
    assert len({tuple(seed) for seed in seeds}) == len(seeds) == 8


def test_two_workers_update_as_one_device_does(records, one_device, tmp_path):
    with trainers(
        2, data_dir=records, output_dir=tmp_path, **EXACT, gradient_accumulation_steps=2
    ) as workers:
        outputs = [worker.communicate(timeout=300)[0] for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0], outputs
    assert "2 × CPU on 2 workers" in outputs[1]
    assert_same_run(tmp_path, one_device)
    assert len(list((tmp_path / "logs").iterdir())) == 1  # Only the chief writes.


def test_when_a_worker_is_killed_the_other_exits_and_sigterm_stops_both_and_both_resume(
    records, tmp_path
):
    options = {"data_dir": records, "output_dir": tmp_path, **support.QUICK, "num_train_epochs": 20}
    with trainers(2, **options) as (chief, other):
        wait_for_a_new_checkpoint(tmp_path, [chief, other])
        other.kill()
        output = chief.communicate(timeout=300)[0]
    assert chief.returncode == 2, output
    assert "Lost contact with another worker" in output
    with trainers(2, **options) as workers:
        wait_for_a_new_checkpoint(tmp_path, workers)
        workers[1].terminate()
        outputs = [worker.communicate(timeout=300)[0] for worker in workers]
    assert [worker.returncode for worker in workers] == [143, 143], outputs
    assert all("Saved at step" in output for output in outputs)
    with trainers(2, **options) as workers:
        outputs = [worker.communicate(timeout=300)[0] for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0], outputs
    assert all("Resuming at step" in output for output in outputs)
    assert json.loads((tmp_path / "run.json").read_text())["history"][-1]["step"] == 80


def test_a_run_killed_at_random_moments_ends_with_the_same_weights(
    tiny_records, tiny_run, tmp_path
):
    options = {
        "data_dir": tiny_records,
        "output_dir": tmp_path,
        **support.QUICK,
        "num_train_epochs": 6,
    }
    rng = random.Random(0)
    for _ in range(3):
        # Saving at every step, a kill most often falls in a save.
        with trainers(1, **options, save_checkpoints_steps=1) as processes:
            wait_for_a_new_checkpoint(tmp_path, processes)
            time.sleep(rng.uniform(0, 0.3))
    assert not json.loads((tmp_path / "run.json").read_text())["finished"]
    api.train(**options)
    assert (
        support.largest_difference(support.last_weights(tmp_path), support.last_weights(tiny_run))
        == 0
    )
    assert (tmp_path / "model.safetensors").read_bytes() == (
        tiny_run / "model.safetensors"
    ).read_bytes()
    assert len(os.listdir(tmp_path / "state")) == 3
