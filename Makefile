UV := .uv/bin/uv
BIN := .venv/bin
JSPSYCH := tests/integration/jspsych

# Without cached bytecode, every test process would compile JAX, Flax and pandas again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs figures pytest jspsych

demo: .venv/.synced
	$(BIN)/python -m experiments.demo demo

test: lint docs pytest

lint: .venv/.synced
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.synced
	$(BIN)/zensical build --clean --strict

figures: .venv/.synced
	$(BIN)/python -m experiments.manual.readme_figures docs/images
	UPDATE_FIGURES=1 $(BIN)/pytest --optimize-all -k tutorial

pytest: .venv/.synced jspsych
	$(BIN)/pytest -n 2 --dist worksteal $(PYTEST_ARGS)

jspsych: $(JSPSYCH)/node_modules/.package-lock.json

$(UV):
	python3 -m venv .uv
	.uv/bin/pip install --quiet uv

.venv/.synced: pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --all-extras --no-extra cuda --no-extra tpu
	touch $@

# Without npm, the test that runs jsPsych skips.
$(JSPSYCH)/node_modules/.package-lock.json: $(JSPSYCH)/package-lock.json
	if command -v npm >/dev/null; then npm ci --prefix $(JSPSYCH) --ignore-scripts --no-audit --no-fund; fi
