PYTHON ?= python3
BIN := .venv/bin
NATIVE := $(wildcard jcrf/_native/src/*)
API := $(addprefix jcrf.,chain semi_markov graph models encoders training optim features data schemes metrics kinds tagger structures experiment sklearn)

.PHONY: demo test lint docs bench

demo: .venv/.base
	$(BIN)/jcrf run configs/quickstart.yaml --out runs/quickstart --force
	echo "Emma Stone reads the New York Times when she is in New York." | $(BIN)/jcrf tag runs/quickstart --text

# The workers fill the cores, so BLAS's threads would only spin. Bytecode is kept, as the tests start many processes.
test: .venv/.dev
	OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/pdoc --docformat google --output-directory build/api $(API)

# `make bench` runs the headline benchmark; `make bench ONLY=all`, or names such as ONLY="tagging chains", run others.
bench: .venv/.dev $(if $(ONLY),.venv/.bench)
	$(BIN)/python -m experiments.benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml CMakeLists.txt $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml CMakeLists.txt $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]" --config-settings cmake.define.JCRF_WARNINGS_AS_ERRORS=ON
	touch $@
