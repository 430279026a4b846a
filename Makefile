BIN := .venv/bin

.PHONY: demo test test-real lint format setup pins

demo: setup
	@$(BIN)/worktrial demo

test: setup-dev
	$(BIN)/pytest -n 3 -m "not real"

# The real agent CLIs, the desktop, and agents that use a gigabyte.
test-real: setup-real
	$(BIN)/pytest -n 2 -m real

lint: setup-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src benchmarks
	find src/worktrial/bundled -name '*.py' | xargs -n 1 $(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: setup-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

setup:
	@bash scripts/setup.sh user

setup-%:
	@bash scripts/setup.sh $*

# Pin the newest versions that pyproject.toml allows.
pins:
	rm -rf build/pins && python3 -m venv build/pins
	build/pins/bin/pip install --quiet '.[dev]'
	(echo '# Written by `make pins`.'; build/pins/bin/pip freeze --exclude worktrial) > constraints.txt
