BIN := .venv/bin
BUNDLED := src/worktrial/bundled

# The tests start thousands of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo demo-real test test-unit test-real test-install chaos fuzz lint format setup pins

demo: setup
	@$(BIN)/worktrial demo

# Two small real models on this machine. The first run downloads 1.2 GB.
demo-real: setup-llama
	@$(BIN)/worktrial demo --real

# Unit and integration tests. A file stays with one worker, so what its tests share is made once.
test: setup-dev
	$(BIN)/pytest -n 3 --dist loadfile --ignore tests/system -m "not real and not install"

test-unit: setup-dev
	$(BIN)/pytest -n 2 tests/unit

# All that `make test` leaves out: each plugin's tests, a real model, the desktop, crashes and
# long waits. For some suites alone: make test-real ONLY="docker engine/desktop"
ONLY := all
test-real: setup-real
	$(BIN)/pytest -n 2 --dist loadgroup -m "not install" --suites="$(ONLY)"

# Fresh installations, with every extra and the newest dependencies.
test-install: setup-real
	$(BIN)/pytest -m install tests/system/engine/install/test_install.py

# The long forms of the tests of faults. For other ones: make chaos SEED=2
SEED := 1
chaos: setup-dev
	CHAOS_SEED=$(SEED) CHAOS_TRIALS=1000 CHAOS_KILLS=60 DISK_STRIDE=1 \
		$(BIN)/pytest -s tests/system/engine/faults/test_chaos.py tests/system/engine/faults/test_disk_faults.py
	ALL_FAILURES=1 $(BIN)/pytest tests/system/agent_clis/test_service_failures.py -k real_agent

fuzz: setup-dev
	FUZZ_SEED=$(SEED) FUZZ_EFFORT=50 $(BIN)/pytest -n 2 -k test_fuzz_

lint: setup-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src benchmarks scripts
	$(BIN)/mypy --platform win32 --follow-imports=silent src/worktrial/guest/windows*.py
	@# Bundled tasks share file names. Under names that a package can have, one call checks them all.
	rm -rf build/bundled && mkdir -p build/bundled
	for folder in $(BUNDLED)/demo/agent $(BUNDLED)/*/tasks/*/; do \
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
