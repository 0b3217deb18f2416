# Every target sets itself up from a fresh clone, given python3 and make.
BIN := .venv/bin
UV := $(shell command -v uv 2>/dev/null || echo .tools/bin/uv)
READY := .venv/.ready

.PHONY: setup demo test lint wheel reports figures bench pin

setup: $(READY)

.tools/bin/uv:
	cd / && python3 -m pip install --quiet --disable-pip-version-check --target "$(CURDIR)/.tools" uv

$(READY): pyproject.toml constraints.txt | $(UV)
	$(UV) venv --quiet --allow-existing .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode --constraints constraints.txt \
		--editable . --all-extras --requirements pyproject.toml --group dev
	touch $@

demo: $(READY)
	$(BIN)/bayes-est report Normal models/data/michelson.csv --column speed --seed 1 -o michelson.html

test: $(READY)
	$(BIN)/pytest -q -n auto --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

wheel: $(READY)
	.ci/installs $(UV)

reports: $(READY)
	$(BIN)/python -m reports.textbook

# Records the versions now installed as the tested set.
pin: | $(UV)
	$(UV) pip freeze --python .venv --exclude-editable > constraints.txt

# Measures the accuracy figures in docs/ again. Takes about half an hour.
figures: $(READY)
	$(BIN)/python -m reports.error_rates
	$(BIN)/python -m reports.reference_rates
	$(BIN)/python -m reports.formula_agreement
	$(BIN)/python -m reports.classifier_comparison
	$(BIN)/python -m reports.stack_comparison
	$(BIN)/python -m reports.text_accuracy

bench: $(READY)
	$(BIN)/python -m reports.benchmarks.formulas
	$(BIN)/python -m reports.bench
	$(BIN)/python -m reports.corpus_speed
	$(BIN)/python -m reports.demo_time
	$(BIN)/python -m reports.large_reports
