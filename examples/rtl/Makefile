# make             all of these
# make quantizer   mx_quantizer.sv against golden, through `mxkit run --launcher`
# make dot         mx_dot.sv likewise
# make fault       a dot unit that keeps one bit too few must fail, with that as its cause
# make cocotb      the quantiser under cocotb and Icarus, with the Python API
# make dpi         the quantiser against mxkit's scalar kernel, through DPI-C

MXKIT ?= mxkit
PYTHON ?= python3
BUILD_DIR ?= build
out := $(abspath $(BUILD_DIR))

# Verilator's own library takes longer to compile than any of these models.
export OBJCACHE ?= $(shell command -v ccache)
export CCACHE_DIR ?= $(out)/ccache

# The last prerequisite is the testbench.
verilate = mkdir -p $(@D) && verilator --binary -j 0 -Wall --Mdir $(@D) -o $(@F) \
  --top $(basename $(lastword $^)) $(1) $(abspath $^) >$@.log
check = $(MXKIT) run --device $(1) --work-dir $(out)/cases/$@ \
  --launcher '"$(CURDIR)/launch.sh" "$<" {args}'

.PHONY: all quantizer dot fault cocotb dpi
.DELETE_ON_ERROR:

all: quantizer dot fault cocotb dpi

quantizer: $(out)/quantizer/simulator
	$(call check,mx_quantizer.toml)

dot: $(out)/dot/simulator
	$(call check,mx_dot.toml)

# The first few cases are enough to show it.
fault: $(out)/fault/simulator
	$(call check,mx_dot.toml) --shard 1/10 >$(out)/fault/report; test $$? = 1
	@cat $(out)/fault/report
	grep -qx '  cause: these are exactly the bytes of --align-bits 23' $(out)/fault/report

cocotb:
	$(PYTHON) mx_quantizer_cocotb.py $(out)/cocotb

dpi: $(out)/dpi/simulator
	$<

$(out)/quantizer/simulator: mx_rounding.sv mx_quantizer.sv mxkit_case.sv mx_quantizer_tb.sv
	$(call verilate)

$(out)/dot/simulator $(out)/fault/simulator: mx_rounding.sv mx_dot.sv mxkit_case.sv mx_dot_tb.sv
	$(call verilate,$(if $(filter %/fault,$(@D)),-GALIGN_BITS=23))

$(out)/dpi/simulator: mx_model.cpp mx_rounding.sv mx_quantizer.sv mx_model_tb.sv
	$(call verilate,-CFLAGS "-std=c++20 -I$$($(MXKIT) --sources)/kernels" -MAKEFLAGS CFG_CXXFLAGS_STD_NEWEST=)
