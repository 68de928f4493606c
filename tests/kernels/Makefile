# The GoogleTest programs, for the host and for RISC-V. Run from the repository's root;
# tests/test_googletest.py runs them.
.DEFAULT_GOAL := all
include Makefile.common

out := build/googletest
gtest := /usr/src/googletest/googletest
tests := $(notdir $(wildcard tests/kernels/*_test.cpp))
flags := -std=c++20 -Ikernels -isystem $(gtest)/include -pthread
compiler.host := g++ -fsanitize=undefined -fno-sanitize-recover=all
compiler.riscv := $(MXKIT_CXX) --target=riscv64-linux-gnu -march=rv64gcv
optimise.host := -O0
optimise.riscv := -O1
link.riscv := -static -fuse-ld=lld

.PHONY: all
all: $(out)/host/tests $(out)/riscv/tests

define rules
$(out)/$(1)/%.o: tests/kernels/%.cpp tests/kernels/Makefile
	@mkdir -p $$(@D)
	$(compiler.$(1)) $(flags) $(optimise.$(1)) -Wall -Wextra -Werror -MMD -MP -c $$< -o $$@
$(out)/$(1)/gtest%.o: $(gtest)/src/gtest%.cc
	@mkdir -p $$(@D)
	$(filter-out -f%,$(compiler.$(1))) $(flags) -I$(gtest) -c $$< -o $$@
$(out)/$(1)/tests: $(addprefix $(out)/$(1)/,$(tests:.cpp=.o) gtest-all.o gtest_main.o)
	$(compiler.$(1)) $(link.$(1)) -pthread $$^ -o $$@ 2>$$@.log || { cat $$@.log >&2; false; }
endef
$(foreach target,host riscv,$(eval $(call rules,$(target))))

-include $(wildcard $(out)/*/*.d)
