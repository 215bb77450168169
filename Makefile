# Every target sets up what it needs, in .venv. It takes Python 3.11 or later and a C++20 compiler.
SHELL := bash
PYTHON ?= python3
BIN := .venv/bin
CXX_FILES := $(shell find backends outlines_structured tests -name '*.cpp' -o -name '*.h')
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(CXX_FILES)
INSTALL := $(BIN)/pip install --quiet --no-build-isolation

.PHONY: demo test lint docs sanitize asan tsan fuzz aarch64 installs versions

demo: .venv/demo.done
	$(BIN)/python examples/demo.py

test: .venv/dev.done
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

lint: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

docs: .venv/dev.done
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict --quiet

sanitize: .venv/dev.done
	tests/sanitize asan tests/native/test_{matcher,isolation,large,engine_source}.py -k 'not (brace_and_the_quote or needed_byte)'
	tests/sanitize tsan tests/native/test_{caches,isolation}.py -k threads

asan tsan: .venv/dev.done
	tests/sanitize $@

fuzz: .venv/dev.done
	$(BIN)/pip install --quiet atheris
	tests/fuzz/run

aarch64: .venv/dev.done
	tests/emulate

installs:
	PYTHON=$(PYTHON) tests/installs/run

versions:
	PYTHON=$(PYTHON) tests/installs/versions

# torch comes first and by name, so that a local CPU build of it is used where there is one.
.venv/tools.done:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet scikit-build-core nanobind cmake ninja
	touch $@

.venv/demo.done: .venv/tools.done $(BUILD_INPUTS)
	PATH="$(CURDIR)/$(BIN):$$PATH" $(INSTALL) --editable '.[transformers]'
	touch $@

.venv/dev.done: .venv/tools.done $(BUILD_INPUTS)
	PATH="$(CURDIR)/$(BIN):$$PATH" $(INSTALL) --editable '.[dev]'
	touch $@ .venv/demo.done
