# make precision        check every TYPE on 1, 3 and 4 PEs under QEMU
# make test             run every test
# make TYPE=TAIL_OCP_FP8 [res_check=on] [PE=4] [PM=512 PN=256] [VLEN=256]
#                       build one ELF and print its path; with res_check=on, check it too
# make compile_all      build every TYPE for Linux and for bare metal
# make library          build libmxkit.a for C, and print its path
# make bench            instructions and modelled cycles
# make bench-check      fail if a kernel takes 3% more instructions than benchmarks/baseline.json says
# make llm [MODEL=DIR]  export a language model to 4 bits, and generate checked text on bare metal
# make ggml-backend [GGML_DIR=DIR]
#                       build the back end for llama.cpp, and print its path
# make test-ggml        run ggml's own tests and a real model on it, on x86-64 and riscv64
# make bench-ggml       time it beside ggml's own code
# make rtl              simulate the SystemVerilog examples, and check them
# make sweep            the long checks
# make mutants          break the kernels a line at a time, and count what `mxkit run` catches
# make test-peers       compare golden with torchao, Flax, mmasim and checkpoints' producers, which it installs
# make test-toolchains  `make precision` with other compilers, emulators and profiles
# make lint             the formatters and linters
# make install PREFIX=/usr/local
#
# Makefile.common lists the variables that choose a platform and tools.

MAKEFLAGS += --no-print-directory
.DEFAULT_GOAL := $(if $(TYPE),type,help)
include Makefile.common

# The runner builds with the same settings as this Make.
$(foreach name,BUILD_DIR BOARD_DIR MARCH MABI CXXFLAGS LDFLAGS,\
  $(if $(filter-out file undefined,$(origin $(name))),$(eval export MXKIT_$(name) = $$($(name)))))

$(if $(_wanted),$(eval export MXKIT_COMPILER = $$(_wanted)))

PREFIX ?= /usr/local
python_env := PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX=$(CURDIR)/build/pycache
python := $(python_env) build/venv/bin/python
pytest := $(python) -m pytest -n auto -rfEs --basetemp build/pytest
jobs := -j$(shell nproc)
toolchain := $(if $(filter host,$(PLATFORM)),host,toolchain)
emulator := $(if $(filter user,$(PLATFORM)),emulator,$(PLATFORM))
machine := --platform $(PLATFORM) --backend $(BACKEND) $(if $(VLEN),--vlen $(VLEN))
shape := $(if $(PM)$(PN),--shape $(or $(PM),512)x$(or $(PN),256))

type := $(patsubst %_4PE,%,$(TYPE))
pe := $(if $(filter %_4PE,$(TYPE)),4,$(PE))
$(if $(filter-out $(_every_type),$(type)),$(error unknown TYPE '$(TYPE)'; the TYPEs are $(_every_type)))
$(if $(filter-out $(pe),$(PE)),$(error TYPE=$(TYPE) means PE=4, not PE=$(PE)))
$(if $(filter-out on off,$(res_check)),$(error res_check is on or off, not '$(res_check)'))

.PHONY: help type precision test compile_all types library bench bench-check llm rtl sweep mutants test-peers \
  test-toolchains ggml-backend test-ggml bench-ggml lint install clean

help:
	@sed -n '/^$$/q; s/^# \{0,1\}//p' Makefile

# A second Make does the building, since set-up may have installed the compiler only now.
type:
	@scripts/setup $(toolchain)
	@$(MAKE) -s $(jobs) $(MXKIT_OUT)/$(type).elf
	@echo $(abspath $(MXKIT_OUT)/$(type).elf)
ifeq ($(res_check),on)
	@scripts/setup $(emulator) python
	@scripts/mxkit run --type $(type) --pe $(or $(pe),1) $(machine) $(shape)
endif

precision:
	@scripts/setup $(toolchain) $(emulator) python
	@scripts/mxkit run $(TYPE:%=--type %) $(PE:%=--pe %) $(machine) $(shape)

test:
	@scripts/setup toolchain emulator baremetal python test
	@$(MAKE) -s $(jobs) -f tests/kernels/Makefile
	@$(pytest)

compile_all:
	@./compile.all

types:
	@printf '%s\n' $(MXKIT_TYPES)

library:
	@scripts/setup $(toolchain)
	@$(MAKE) -s $(jobs) mxkit-library

bench:
	@scripts/setup $(if $(filter host,$(PLATFORM)),host,toolchain emulator bench) python
	@scripts/mxkit bench $(TYPE:%=--type %) $(if $(filter host,$(PLATFORM)),--platform host)

bench-check:
	@scripts/setup toolchain emulator llvm python
	@scripts/mxkit bench --baseline benchmarks/baseline.json

llm:
	@scripts/setup toolchain emulator baremetal llm
	@PYTHONPATH=packaging/import-root $(python) examples/llm/run.py --work-dir build/llm $(if $(MODEL),--model '$(MODEL)')

ggml-backend:
	@scripts/setup host
	@tree=$(if $(GGML_DIR),'$(GGML_DIR:~/%=$(HOME)/%)',$$(scripts/fetch-ggml source)) && \
	  $(MAKE) -s $(jobs) -f examples/ggml/Makefile GGML_DIR="$$tree"

test-ggml:
	@scripts/setup toolchain emulator host test lint ggml
	@scripts/lint ggml
	@$(pytest) -m ggml

bench-ggml:
	@scripts/setup host ggml
	@$(python) benchmarks/ggml/ratios.py

rtl:
	@scripts/setup python rtl
	@$(python_env) PYTHONPATH=$(CURDIR)/packaging/import-root $(MAKE) -C examples/rtl \
	  BUILD_DIR=$(CURDIR)/build/rtl MXKIT=$(CURDIR)/scripts/mxkit PYTHON=$(CURDIR)/build/venv/bin/python

sweep:
	@scripts/setup toolchain emulator baremetal python test rtl synthesis
	@$(pytest) -m sweep
	@scripts/mxkit run --suite full

mutants:
	@scripts/setup toolchain emulator baremetal python
	@PYTHONPATH=packaging/import-root $(python) tests/mutants/main.py $(TYPE:%=--type %) $(SEED:%=--seed %)

test-peers:
	@scripts/setup python test peers
	@$(pytest) -m peers

test-toolchains:
	@tests/toolchains/all

lint:
	@scripts/setup toolchain test lint
	@scripts/lint

install:
	@scripts/install-cxx '$(DESTDIR)$(PREFIX)'

clean:
	rm -rf build
