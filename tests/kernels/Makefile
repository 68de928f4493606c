# The GoogleTest programs: on the host under ASan and UBSan, with the AVX2 back end if the CPU has it;
# on the host under TSan, with the scalar one; and for RISC-V.
# Run from the repository's root; tests/kernels/test_googletest.py runs them.
.DEFAULT_GOAL := all
include Makefile.common

out := build/googletest
gtest := /usr/src/googletest/googletest
tests := $(notdir $(wildcard tests/kernels/*_test.cpp))
flags := -std=c++20 -Ikernels -Idrivers -isystem $(gtest)/include -pthread
compiler.host := g++
compiler.riscv := $(MXKIT_CXX) $(_target) -march=rv64gcv
avx2 := $(if $(shell g++ -march=native -dM -E -xc++ /dev/null | grep __AVX2__),-march=x86-64-v3)
link.riscv := $(MXKIT_FLAGS)

.PHONY: all
all: $(out)/address/tests $(out)/thread/tests $(out)/riscv/tests

# $(call rules,NAME,COMPILER,FLAGS)
define rules
$(out)/$(1)/%.o: tests/kernels/%.cpp tests/kernels/Makefile
	@mkdir -p $$(@D)
	$(compiler.$(2)) $(3) $(flags) -Wall -Wextra -Werror -MMD -MP -c $$< -o $$@
$(out)/$(1)/tests: $(tests:%.cpp=$(out)/$(1)/%.o) $(addprefix $(out)/gtest/$(2)/,gtest-all.o gtest_main.o)
	$(compiler.$(2)) $(3) $(link.$(2)) -pthread $$^ -o $$@ 2>$$@.log || { cat $$@.log >&2; false; }
endef
$(eval $(call rules,address,host,$(avx2) -fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all))
$(eval $(call rules,thread,host,-fsanitize=thread))
$(eval $(call rules,riscv,riscv,-O1))

$(out)/gtest/%.o: $(gtest)/src/$$(*F).cc
	@mkdir -p $(@D)
	$(compiler.$(*D)) $(flags) -I$(gtest) -c $< -o $@

-include $(wildcard $(out)/*/*.d)
