PYTHON ?= python$(shell cat .python-version)
TPU_PYTHON ?= python3.12
BIN := .venv/bin

.PHONY: install demo test test-real test-tpu lint benchmark

install: .venv/installed

# uv, because it installs TensorFlow's hundred-odd packages in seconds.
.venv/installed: .python-version setup.cfg constraints.txt
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode \
		--constraint constraints.txt --editable '.[dev]'
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode \
		--constraint constraints.txt --no-deps tf-models-official
	touch $@

demo: install
	rm -rf tfrecords/demo checkpoints/demo exports/demo
	$(BIN)/python tools/make_tfrecords.py examples/sample_reviews.csv --output_dir tfrecords/demo
	$(BIN)/python -m bert_tf.train --data_dir tfrecords/demo --output_dir checkpoints/demo
	$(BIN)/python -m bert_tf.evaluate --model checkpoints/demo --explain_mistakes 2
	$(BIN)/python -m bert_tf.export --model checkpoints/demo --export_dir exports/demo
	$(BIN)/python -m bert_tf.predict examples/new_reviews.txt --model exports/demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The example for callers in other languages. Without npm, its test is skipped.
examples/node/node_modules: examples/node/package-lock.json
	if command -v npm >/dev/null; then npm ci --silent --prefix examples/node && touch $@; fi

# For tiny models, optimized kernels take longer to compile, and threads to wake, than they save.
test test-tpu: export XLA_FLAGS = --xla_backend_optimization_level=0
test test-tpu: export TF_NUM_INTRAOP_THREADS = 1
test: lint examples/node/node_modules
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder $(FLAGS)

test-real: install
	$(BIN)/python -m pytest -m real_weights

# As docs/hardware.md installs it, but without libtpu, so that it runs on the CPU.
.tpu/installed: setup.cfg deploy/tpu.txt .venv/installed
	$(TPU_PYTHON) -m venv --clear .tpu
	$(BIN)/uv pip install --quiet --python .tpu --constraint deploy/tpu.txt --editable '.[dev]'
	$(BIN)/uv pip uninstall --quiet --python .tpu tensorflow
	$(BIN)/uv pip install --quiet --python .tpu --constraint deploy/tpu.txt --no-deps tensorflow-tpu
	touch $@

test-tpu: .tpu/installed
	.tpu/bin/python -m pytest --numprocesses 2 --dist loadgroup -m 'not cpu_xla' \
		tests/training tests/test_check.py $(FLAGS)

# pip, because it finds a CPU build of PyTorch wherever one has been configured.
.peers/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .peers
	.peers/bin/python -m pip install --quiet --requirement $<
	touch $@

benchmark: install .peers/installed
	$(if $(DATA),,$(error Name the folder of public data sets: make benchmark DATA=FOLDER))
	$(BIN)/python -m benchmarks.speed $(DATA) .peers/bin/python $(FLAGS)
