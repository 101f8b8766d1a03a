PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := PYTHONWARNINGS="ignore:Editable installation" $(BIN)/python -m pip install --quiet --constraint constraints.txt
LAYERS := cli verifiers reports converters readers kinds indexers formats core
EXTRAS := tensorflow,dali,torch,jax,keras,ray,s3,hdf5,nifti,itk,devkit
ONEFLOW := build/oneflow
LOWEST := build/lowest
TORCHVISION := build/torchvision
LIGHT_EXTRAS := s3,hdf5,nifti,itk,devkit
LOWEST_TESTS := tests/core tests/formats tests/coco tests/yolo tests/voc tests/imagenet tests/inria tests/volumes \
	tests/segmentation tests/table tests/choices tests/records \
	tests/commands/test_cli.py tests/readers/test_replaced.py tests/readers/test_native.py tests/test_compatibility.py \
	tests/storage/test_requests.py
find_python = $(shell for python in python$(1) $$(pyenv root 2>/dev/null)/versions/$(1).*/bin/python; do \
	$$python -c "" 2>/dev/null && echo $$python && break; done)
# OneFlow has no build for a later Python than 3.10.
PYTHON310 ?= $(call find_python,3.10)
PYTHON311 ?= $(call find_python,3.11)
PYTHON313 ?= $(call find_python,3.13)
INPUTS := pyproject.toml setup.py constraints.txt $(wildcard core/imaging/*.[ch] formats/*.[ch])

.PHONY: demo install test test-accuracy test-fuzz test-gpu test-lowest test-oneflow test-slow test-storage test-ray test-wheel check format generate view bench bytecode

demo: $(VENV)/.core
	$(BIN)/dataprep demo

install: $(VENV)/.all

test: bytecode
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m "not slow" $(TESTS)

test-slow: bytecode build/consumers/.done
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m slow

test-storage: bytecode
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -rs tests/storage

test-ray: bytecode
	$(BIN)/pytest tests/cluster

test-wheel: $(VENV)/.all
	PYTHON311=$(PYTHON311) PYTHON313=$(PYTHON313) $(BIN)/pytest --numprocesses 2 -rs tests/wheel

test-accuracy: $(VENV)/.all
	$(BIN)/pytest tests/accuracy

test-fuzz: $(VENV)/.all
	$(BIN)/pytest tests/fuzz

# Tests that need a framework skip here. Old libraries may warn of each other, so deprecations do not fail.
test-lowest: $(LOWEST)/.done
	DATAPREP_NO_SKIPS= DATAPREP_SAMPLES= $(LOWEST)/bin/pytest --numprocesses 2 -m "not slow" \
		-W ignore::DeprecationWarning $(LOWEST_TESTS)

test-gpu: $(VENV)/.all
	DATAPREP_NEEDS_GPU=1 $(BIN)/pytest -rs tests/gpu

test-oneflow: $(VENV)/.all $(ONEFLOW)/.done
	ONEFLOW_PYTHON=$(abspath $(ONEFLOW))/bin/python $(BIN)/pytest tests/oneflow

check: $(VENV)/.all view
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=build/view $(BIN)/lint-imports --no-logo

format: $(VENV)/.all
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

generate: $(VENV)/.all
	$(BIN)/python docs/generate.py

bench: bytecode build/peers/.done $(TORCHVISION)/.done
	TORCHVISION_PYTHON=$(abspath $(TORCHVISION))/bin/python $(BIN)/python -m benchmarks $(BENCH)

# As installing a wheel does. Tests and benchmarks start many processes.
bytecode: $(VENV)/.all
	@$(BIN)/python -m compileall -q $(LAYERS)

# mypy, import-linter and editors cannot follow the package-dir mapping, so they get real paths.
view:
	@mkdir -p build/view/dataprep
	@for layer in $(LAYERS); do ln -sfn ../../../$$layer build/view/dataprep/$$layer; done

$(VENV)/.pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	@touch $@

$(VENV)/.core: $(VENV)/.pip $(INPUTS)
	$(PIP) --editable .
	@touch $@

$(VENV)/.all: $(VENV)/.pip $(INPUTS)
	$(PIP) --editable ".[$(EXTRAS)]" --group test --group check
	$(PIP) --no-deps --group counterparts
	@touch $@

build/peers/.done: $(VENV)/.pip $(INPUTS)
	$(PIP) --no-deps --upgrade --target build/peers --group peers
	$(PIP) --no-deps --upgrade --target build/datumaro --group datumaro
	@touch $@

build/consumers/.done: $(VENV)/.pip $(INPUTS)
	$(PIP) --no-deps --upgrade --target build/consumers --group consumers
	@touch $@

# torchvision loads only beside the very build of PyTorch that it was made for.
$(TORCHVISION)/.done:
	$(PYTHON) -m venv $(TORCHVISION)
	$(TORCHVISION)/bin/python -m pip install --quiet torchvision==0.29.1
	@touch $@

# Made afresh, since uv keeps an installed version that is allowed. The lowest versions have wheels for the lowest Python.
$(LOWEST)/.done: $(INPUTS)
	@test -n "$(PYTHON311)" || { echo "The lowest versions need Python 3.11. Install it, or set PYTHON311."; exit 1; }
	$(PYTHON311) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet --constraint constraints.txt uv pytest pytest-xdist
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST)/bin/python --resolution lowest-direct --compile-bytecode \
		--editable ".[$(LIGHT_EXTRAS)]"
	@touch $@

$(ONEFLOW)/.done:
	@test -n "$(PYTHON310)" || { echo "OneFlow needs Python 3.10. Install it, or set PYTHON310."; exit 1; }
	$(PYTHON310) -m venv $(ONEFLOW)
	$(ONEFLOW)/bin/python -m pip install --quiet oneflow==0.9.0 numpy==1.23.5 nvidia-cudnn-cu11==8.5.0.96
	@touch $@
