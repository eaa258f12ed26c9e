UV := .tools/bin/uv
RUN := $(UV) run --no-sync

.PHONY: setup demo test test-all lint wheel lowest

setup: $(UV)
	$(UV) sync --locked

demo: setup
	$(RUN) regrow demo

test: setup
	$(RUN) pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-all: setup
	$(RUN) pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --slow --kills 6

lint: setup
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

wheel: $(UV)
	scripts/check_wheel.sh $(UV)

lowest: $(UV)
	scripts/check_lowest.sh $(UV)

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install --quiet "uv>=0.14,<0.15"
