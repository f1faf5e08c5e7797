# Each target first installs what it lacks; see scripts/setup.
define help
make train [ARGS="--device cpu --epochs 1"]   train a network on Fashion-MNIST
make build                                    the library, the lamina command and the trainer
make test                                     the tests, on every device present
make check-release                            the same, and the slow checks of docs/testing.md
make record-interface                         renew the public names in tests/interface/records
make bench [ARGS="--suite conv_dense"]        Lamina beside PyTorch; see docs/benchmark.md
make report                                   renew docs/performance.md from its results
make docs                                     the manual, as a site in build/docs
make wheel [WHEEL_PYTHON=3.11]                a wheel for other Linux machines, in dist
make lint                                     the formatters and linters
endef

BUILD ?= build
VENV ?= .venv
WHEEL_PYTHON ?= 3.12
JOBS ?= $(shell nproc)
MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: help build train build-tests test test-cpp \
        build-python build-interface test-python record-interface bench bench-compat bench-vkfft report \
        docs wheel \
        lint lint-format lint-tidy lint-lua lint-shell lint-ruff lint-mypy

configure = cmake -S . -B $(BUILD) -DLAMINA_BUILD_PROGRAMS=ON \
  $(if $(wildcard $(BUILD)/CMakeCache.txt),,-G Ninja) $(1) >/dev/null
with_python = -DLAMINA_BUILD_PYTHON=ON -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python
compile = cmake --build $(BUILD) -j $(JOBS)
ctest = ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --no-tests=error
python = PYTHONPATH=$(abspath $(BUILD))/python LAMINA_LIBRARIES=$(abspath $(BUILD))/lib \
  $(VENV)/bin/python
# Without bytecode, each new interpreter takes seconds more to import PyTorch. And the tests share
# their cores with CTest's, so idle threads must not spin.
pytest = PYTHONDONTWRITEBYTECODE= OMP_WAIT_POLICY=passive $(python) -m pytest --quiet
reports = $(abspath $(BUILD))/reports
sources = $(or $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1))), \
  $(error The linters need a git checkout))

help:
	@$(info $(help)):

# ---- C++

build:
	@scripts/setup programs
	@$(call configure)
	@$(compile) --target lamina_cli train

train:
	@scripts/setup programs $(if $(findstring --data,$(ARGS)),,data)
	@$(call configure)
	@$(compile) --target train
	@$(BUILD)/bin/train $(ARGS)

build-tests:
	@scripts/setup programs tests
	@$(call configure,-DBUILD_TESTING=ON)
	@$(compile)

# Installing PyTorch and running pytest each use one core, so they go on beside the C++ work.
# pytest takes the longest, so CTest yields to it.
test:
	@scripts/setup programs tests python
	@scripts/together '$(MAKE) build-tests' '$(MAKE) $(VENV)/requirements-dev.txt'
	@$(MAKE) build-python
	@scripts/together 'nice $(ctest) --output-junit $(reports)/ctest.xml $(CTEST_ARGS)' \
	  '$(pytest) --junit-xml $(reports)/pytest.xml $(PYTEST_ARGS)'

test-cpp: build-tests
	@$(ctest)

# ---- Python

$(VENV)/bin/python:
	@scripts/setup python
	python3 -m venv $(VENV)

$(VENV)/bin/ruff: | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet ruff

$(VENV)/requirements-dev.txt: python/requirements-dev.txt | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --no-compile -r $<
	@cp $< $@

build-python: $(VENV)/requirements-dev.txt
	@scripts/setup programs python
	@$(call configure,$(with_python))
	@$(compile) --target _core

build-interface: build-python
	@scripts/setup tests
	@$(compile) --target compat lua_package lamina_cli train

test-python: build-interface
	@$(pytest)

record-interface: build-interface
	@$(python) -m tests.interface

bench: build-python
	@$(python) -m bench $(ARGS)

bench-compat:
	@scripts/setup programs
	@$(call configure)
	@$(compile) --target bench_compat
	@$(BUILD)/bin/bench_compat bench $(ARGS)

bench-vkfft: build
	@scripts/setup vkfft
	@$(CXX) -std=c++20 -O1 -Iinclude bench/peers/vkfft.cpp -o $(BUILD)/bin/vkfft \
	  -L$(BUILD)/lib -Wl,-rpath,$(abspath $(BUILD))/lib -llamina -l:libOpenCL.so.1
	@$(BUILD)/bin/vkfft $(ARGS)

report: build-python
	@$(python) -m bench.report

docs: build-python
	@$(python) -m sphinx --quiet --fail-on-warning --conf-dir docs/site . $(BUILD)/docs
	@echo "Open $(BUILD)/docs/index.html"

wheel:
	@scripts/setup programs
	@scripts/wheel $(BUILD)/manylinux $(WHEEL_PYTHON) $(JOBS)

# ---- What is too slow for every change. Each check also runs alone.

serial_checks = check-pytorch check-wheel check-install check-t7 check-memory check-intel-opencl
parallel_checks = check-conformance check-sanitizers check-fuzz check-clang check-aarch64 \
                  check-fresh-root
.PHONY: check-release $(serial_checks) $(parallel_checks)

# The checks that use one core go on beside the others. Neither lot may rebuild under the other.
make_built = $(MAKE) --assume-old=build-tests --assume-old=build-python
check-release: test
	@scripts/together 'nice $(make_built) $(parallel_checks)' '$(make_built) $(serial_checks)'

check-conformance: build-tests build-python
	@scripts/setup data
	@$(ctest) -C release -L release
	@LAMINA_TEST_DEVICE=opencl:0 $(pytest) tests/compat

# Outside the virtual environment, whose other users must not find this driver or its libraries.
intel_opencl = $(abspath $(BUILD))/intel-opencl

$(intel_opencl)/intel.icd: | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --ignore-installed --no-warn-script-location \
	  --prefix $(@D) intel-opencl-rt intel-cmplr-lib-rt
	@echo $(@D)/lib/libintelocl.so >$@

check-intel-opencl: build-tests $(intel_opencl)/intel.icd
	@OCL_ICD_VENDORS=$(intel_opencl) OCL_ICD_FILENAMES= LD_LIBRARY_PATH=$(intel_opencl)/lib \
	  LAMINA_CACHE_DIR=/dev/null $(BUILD)/bin/conformance --device=opencl --tier=smoke --gtest_brief=1

check-pytorch: build-python
	@$(pytest) tests/python/test_pytorch_*.py tests/python/test_backend.py -m release

check-t7: build-python
	@LAMINA_FUZZ_FILES=50000 $(pytest) tests/python/test_t7_format.py -k fuzzed

sanitize = scripts/sanitize $(1) $(BUILD) $(JOBS) $(abspath $(VENV))/bin/python

check-sanitizers: $(VENV)/requirements-dev.txt
	@scripts/setup programs tests python sanitizers
	@$(call sanitize,address)
	@$(call sanitize,thread)

# The ordinary build takes inputs twenty times as fast as libFuzzer's does.
check-fuzz: build-tests $(VENV)/requirements-dev.txt
	@$(BUILD)/bin/fuzz_planners -runs=1000000 -seed=2
	@scripts/setup programs tests python sanitizers
	@$(call sanitize,fuzz)

check-memory: build-tests build-python
	@$(BUILD)/bin/stress_test --gtest_also_run_disabled_tests --gtest_filter='*DISABLED_*'
	@$(pytest) tests/python/test_memory.py -m release --capture=no

check-install: build-python
	@$(pytest) tests/python/test_installing.py -m release

check-wheel: wheel
	@scripts/check-wheel $(BUILD)/manylinux $(WHEEL_PYTHON)

check-clang: override BUILD := $(BUILD)-clang
check-clang:
	@scripts/setup programs tests clang
	@CC=clang CXX=clang++ $(call configure,-DBUILD_TESTING=ON)
	@$(compile) --target conformance lua_package compat lamina_cli
	@$(BUILD)/bin/conformance --device=cpu --tier=quick --gtest_brief=1

check-aarch64: override BUILD := $(BUILD)-aarch64
check-aarch64:
	@scripts/setup programs aarch64
	@cmake -S . -B $(BUILD) -G Ninja --toolchain cmake/aarch64.cmake -DBUILD_TESTING=ON \
	  -DLAMINA_GOOGLETEST_SOURCE=/usr/src/googletest >/dev/null
	@$(compile) --target conformance
	@$(ctest) -R 'neon|emulated'

# It looks for what the set-up forgets to install, so it leaves out the long lists of cases.
short_test = make test CTEST_ARGS="-E ^conformance_" PYTEST_ARGS="-k \"installing or interface or README\""
check-fresh-root:
	@scripts/fresh-root $(BUILD)-fresh-root 'make train ARGS="--device cpu --epochs 1" && $(short_test)'

# ---- Linters. .ci/run counts each prerequisite of lint as a check.

lint: lint-format lint-tidy lint-lua lint-shell lint-ruff lint-mypy docs

lint-format:
	@scripts/setup clang-format
	@clang-format --dry-run --Werror $(call sources,'*.[ch]' '*.[ch]pp' '*.cl' '*.cu' '*.cuh')

lint-tidy: $(VENV)/requirements-dev.txt
	@scripts/setup programs tests python clang-tidy
	@$(call configure,-DBUILD_TESTING=ON $(with_python))
	@python3 scripts/tidy.py $(BUILD) $(JOBS)

lint-lua:
	@scripts/setup luacheck
	@luacheck --quiet --std luajit $(call sources,'*.lua')

lint-shell:
	@scripts/setup shellcheck
	@shellcheck $(filter-out %.py,$(call sources,'scripts/*' .ci/run))

lint-ruff: | $(VENV)/bin/ruff
	@$(VENV)/bin/ruff check --quiet .
	@$(VENV)/bin/ruff format --check --quiet .

lint-mypy: $(VENV)/requirements-dev.txt
	@$(VENV)/bin/mypy
