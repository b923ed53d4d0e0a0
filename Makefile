PYTHON ?= python3
BIN := .venv/bin
PIP ?= $(BIN)/python -m pip
NATIVE := $(wildcard jcrf/_native/src/*)

# Keep bytecode, whatever the environment says: without it, each process that imports JAX takes seconds longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs bench sanitize accelerator-check

demo: .venv/.base
	$(BIN)/jcrf run configs/quickstart.yaml --out runs/quickstart --force
	echo "Emma Stone reads the New York Times when she is in New York." | $(BIN)/jcrf tag runs/quickstart --text

# The workers fill the cores, so BLAS's threads would only spin.
test: .venv/.dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal --durations 20

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

# `make bench` runs the headline benchmark; `make bench ONLY=all`, or names such as ONLY="tagging chains", run others.
bench: .venv/.dev $(if $(ONLY),.venv/.bench)
	$(BIN)/python -m experiments.benchmarks $(ONLY)

# The kernel's property suite, the decoders, feature dicts and damaged models, on a copy of the package built with sanitizers.
# Python is not built so, and must preload their runtime; and libstdc++, or they cannot follow an exception.
# With -S, the editable installation does not redirect the imports to the ordinary build.
SANITIZED := tests/chain_loss/test_kernels.py tests/optim/test_native.py tests/native tests/chain/test_native.py tests/tagger/test_crfsuite.py \
	tests/sklearn/test_estimator.py tests/tagger/test_tagger.py::test_a_cut_or_corrupted_model_is_refused_or_unharmed
sanitize: .venv/.dev
	cmake -S . -B build/sanitizers -DJCRF_SANITIZE=ON -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 -DPython_EXECUTABLE=$(abspath $(BIN))/python
	cmake --build build/sanitizers --parallel 2
	rm -rf build/sanitized && mkdir build/sanitized && cp -R jcrf tests experiments configs pyproject.toml build/sanitized
	cmake --install build/sanitizers --prefix build/sanitized
	cd build/sanitized && ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc \
		PYTHONPATH="$$(echo $(abspath $(BIN))/../lib/python*/site-packages)" \
		LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		$(abspath $(BIN))/python -S -m pytest --capture=sys $(SANITIZED)

# It installs nothing, so that it needs no network: it runs in .venv if there is one, and else in your own environment.
accelerator-check:
	$(firstword $(wildcard $(BIN)/python) $(PYTHON)) -m tests.accelerator_check

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml CMakeLists.txt $(NATIVE) | $(BIN)/python
	$(PIP) install --quiet --editable .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml CMakeLists.txt $(NATIVE) | $(BIN)/python
	$(PIP) install --quiet --no-compile --editable ".[$*]" --config-settings cmake.define.JCRF_WARNINGS_AS_ERRORS=ON
	touch $@
