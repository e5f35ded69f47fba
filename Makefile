PYTHON ?= python3

.PHONY: replicate test benchmark

replicate: .venv-run/ready
	.venv-run/bin/python -m mlereg.replicate

test: .venv-test/ready
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	.venv-test/bin/lint-imports
	OPENBLAS_NUM_THREADS=1 .venv-test/bin/pytest -n 2 --dist loadgroup

benchmark: .venv-benchmark/ready
	for name in normal shapes families outcomes panels mixed smooths designs handwritten after_fit refusals; do \
		.venv-benchmark/bin/python benchmarks/$$name.py || exit 1; \
	done

# Each target has an environment of its own, with the extra of that name.
.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --editable '.$(if $(filter run,$*),,[$*])'
	touch $@
