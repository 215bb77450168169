# Every target sets up what it needs, in .venv. It takes Python 3.11 or later and a C++20 compiler.
SHELL := bash
PYTHON ?= python3
BIN := .venv/bin
CXX_FILES := $(shell find backends outlines_structured tests -name '*.cpp' -o -name '*.h')
LOCK := requirements.lock
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(CXX_FILES)
# Byte code is written for the modules that are imported, which is quicker than compiling all or none.
unexport PYTHONDONTWRITEBYTECODE
PIP := $(BIN)/pip install --quiet --no-compile --constraint $(LOCK)
INSTALL := $(PIP) --no-build-isolation

.PHONY: demo test lint docs sanitize quick-asan quick-tsan asan tsan fuzz aarch64 macos installs versions lock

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

sanitize: quick-asan quick-tsan

quick-asan: .venv/dev.done build/asan/built
	tests/sanitize asan tests/native/test_{matcher,isolation,large,json_tier,schema_reader,engine_source}.py -k 'not (random_schemas or brace_and_the_quote or needed_byte)'

quick-tsan: .venv/dev.done build/tsan/built
	tests/sanitize tsan tests/native/test_{caches,isolation,schema_reader}.py -k threads

asan tsan: .venv/dev.done
	tests/sanitize $@

fuzz: .venv/dev.done
	$(PIP) atheris
	tests/fuzz/run

aarch64: .venv/dev.done
	tests/emulate

# Compiles every source that needs no Python headers, since those of macOS are not at hand.
macos: .venv/tools.done
	$(PIP) ziglang
	mkdir -p build/macos
	find backends/native/engine outlines_structured/tensors/kernel/mask.cpp -name '*.cpp' \
		| xargs -P2 -I{} sh -c '$(BIN)/python -m ziglang c++ -target aarch64-macos -std=c++20 -Wall -Wextra -Werror \
			-Ibackends/native/engine -c {} -o build/macos/$$(echo {} | tr / _).o'

installs:
	PYTHON=$(PYTHON) tests/installs/run

versions:
	PYTHON=$(PYTHON) tests/installs/versions

# It keeps the versions that are locked; `make lock UPGRADE=--upgrade` takes the newest. CUDA's packages are left
# out, since only torch asks for them, and its CPU build does not.
lock:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --custom-compile-command 'make lock' \
		pyproject.toml --extra dev --group tools --output-file $(LOCK) $(UPGRADE)
	sed -i.all -E '/^(nvidia|cuda)-/d' $(LOCK) && rm $(LOCK).all

# torch comes first and alone, so that a local CPU build of it is used where there is one.
.venv/tools.done: $(LOCK)
	$(PYTHON) -m venv .venv
	$(PIP) torch
	$(PIP) scikit-build-core nanobind cmake ninja
	touch $@

# It needs only the tools, so `make --jobs` does it while pip installs the rest.
build/%/built: .venv/tools.done $(BUILD_INPUTS)
	tests/sanitize $* --build-only
	touch $@

.venv/demo.done: .venv/tools.done $(BUILD_INPUTS)
	PATH="$(CURDIR)/$(BIN):$$PATH" $(INSTALL) --editable '.[transformers]'
	touch $@

.venv/dev.done: .venv/tools.done $(BUILD_INPUTS)
	PATH="$(CURDIR)/$(BIN):$$PATH" $(INSTALL) --editable '.[dev]'
	touch $@ .venv/demo.done
