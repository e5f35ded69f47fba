PYTHON ?= python3
# NumPy 1.26 has wheels for Python 3.11 and 3.12 only.
OLDEST_PYTHON ?= $(PYTHON)
OLDEST ?= .venv-oldest

.PHONY: replicate test test-oldest benchmark

replicate: .venv-run/ready
	.venv-run/bin/python -m mlereg.replicate

test: .venv-test/ready
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	.venv-test/bin/lint-imports
	OPENBLAS_NUM_THREADS=1 .venv-test/bin/pytest -n 2 --dist loadgroup

test-oldest: $(OLDEST)/ready
	OPENBLAS_NUM_THREADS=1 $(OLDEST)/bin/pytest -n 2 --dist loadgroup

benchmark: .venv-benchmark/ready
	for name in normal shapes families outcomes panels handwritten after_fit refusals; do \
		.venv-benchmark/bin/python benchmarks/$$name.py || exit 1; \
	done

$(OLDEST)/ready: pyproject.toml .ci/oldest.py
	$(OLDEST_PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/python .ci/oldest.py > $(OLDEST)/constraints.txt
	$(OLDEST)/bin/python -m pip install --quiet --constraint $(OLDEST)/constraints.txt --editable '.[test]'
	touch $@

# Each other target has an environment of its own, with the extra of that name.
.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --editable '.$(if $(filter run,$*),,[$*])'
	touch $@
