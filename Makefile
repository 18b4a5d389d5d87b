PYTHON ?= python3
# Set EXTRAS=cuda13, EXTRAS=tpu or EXTRAS= to choose otherwise.
EXTRAS ?= $(shell nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo cuda12)
BIN := .venv/bin
# The tests' workers share the GPU and the cores.
TESTING := XLA_PYTHON_CLIENT_PREALLOCATE=false OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1

CPP := $(wildcard */kernels/*.cc */kernels/*.h)

.PHONY: demo test check-kernels docs dist install bench

demo: .venv/installed
	@out=runs/demo-$$(date +%Y%m%d-%H%M%S) && \
	$(BIN)/train_biometrics --out $$out/biometrics && echo && \
	$(BIN)/train_scrf --out $$out/relevance && echo && \
	echo "Both reports, on simulated data:" && \
	echo "  $(CURDIR)/$$out/biometrics/report.html" && \
	echo "  $(CURDIR)/$$out/relevance/report.html"

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy & types=$$!; $(TESTING) $(BIN)/pytest -q -n 2; tests=$$?; wait $$types && exit $$tests

# Fails if the C++ kernels were not built. Then it lints them, and runs them under the sanitizers.
check-kernels: .venv/installed
	$(BIN)/python -c 'from qlayers.kernels.library import instruction_set as built; exit(not built() and "The C++ kernels are not built")'
	$(BIN)/clang-format --dry-run --Werror $(CPP)
	printf '%s\n' $(filter %.cc,$(CPP)) | xargs -P 2 -I {} $(BIN)/clang-tidy --quiet {} -- -std=c++17 -Wall -Wextra -I . \
		-isystem "$$($(BIN)/python -c 'import jax; print(jax.ffi.include_dir())')"
	$(BIN)/python -m tests.kernels.sanitized

# In an environment of its own: pytorch-crf installs a stray package named crf, which hides ours outside this folder.
bench: build/bench/installed
	build/bench/bin/python -m benchmarks.speed

# Always from scratch, since Sphinx cannot see that the code behind a generated page has changed.
docs: .venv/docs-installed
	rm -rf build/manual
	$(BIN)/python -m sphinx --quiet --fail-on-warning --fresh-env --conf-dir docs --doctree-dir build/doctrees . build/manual
	@echo "The manual: $(CURDIR)/build/manual/index.html"

dist: .venv/installed
	$(BIN)/python -m build --no-isolation

install: .venv/installed

.venv/docs-installed: .venv/installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[docs]'
	touch $@

build/bench/installed: pyproject.toml $(CPP)
	test -x build/bench/bin/pip || $(PYTHON) -m venv build/bench
	build/bench/bin/pip install --quiet --disable-pip-version-check --editable '.[peers$(EXTRAS:%=,%)]'
	touch $@

.venv/installed: pyproject.toml $(CPP)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev$(EXTRAS:%=,%)]'
	touch $@
