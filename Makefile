BIN := .venv/bin
BUNDLED := src/worktrial/bundled

# The tests start thousands of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-real lint format setup pins

demo: setup
	@$(BIN)/worktrial demo

test: setup-dev
	$(BIN)/pytest -n 3 -m "not real"

# The real agent CLIs, Docker, QEMU, sshd, Wine, Ray, the desktop, crashes,
# long waits, and agents that use a gigabyte.
test-real: setup-real
	$(BIN)/pytest -n 2 --dist loadgroup -m real

lint: setup-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src benchmarks
	$(BIN)/mypy --platform win32 --follow-imports=silent src/worktrial/guest/windows*.py
	@# Bundled tasks share file names. Under names that a package can have, one call checks them all.
	rm -rf build/bundled && mkdir -p build/bundled
	for folder in $(BUNDLED)/demo/agent $(BUNDLED)/*/tasks/*; do \
		ln -s "$$PWD/$$folder" build/bundled/$$(basename $$folder | tr - _); done
	MYPYPATH=$(BUNDLED)/suite/kit $(BIN)/mypy --explicit-package-bases $(BUNDLED)/suite/kit/*.py build/bundled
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
