# Builds the back end for ggml, and prints its path. `make ggml-backend` at the top calls this.
#
# GGML_DIR   the source tree of ggml or of llama.cpp that the library will be loaded into
# CXX        the compiler, with its flags for another target. For RISC-V: clang 19, GCC 14 or later
# CXXFLAGS, LDFLAGS   added to the project's own
# BUILD_DIR  the library lands in a folder of this one, which is named after the target

_here := $(dir $(lastword $(MAKEFILE_LIST)))
BUILD_DIR ?= $(_here)../../build/ggml

# Make's own functions would split a path at its spaces.
_ggml := $(shell for tree in '$(GGML_DIR)' '$(GGML_DIR)/ggml'; do \
  test -f "$$tree/src/ggml-backend-impl.h" && cd "$$tree" && pwd && break; done)
$(if $(_ggml),,$(error GGML_DIR='$(GGML_DIR)' is no source tree of ggml or llama.cpp: it lacks src/ggml-backend-impl.h))
$(if $(shell grep -l alloc_buffer_n '$(_ggml)/src/ggml-backend-impl.h'),,$(error the ggml in '$(GGML_DIR)' is too old: \
  the back end needs version 3 of its interface, as in ggml 0.27))

_target := $(firstword $(subst -, ,$(shell $(CXX) -dumpmachine)))
_oldest.x86_64 := x86-64
_vectors.x86_64 := x86-64-v3
_oldest.riscv64 := rv64gc
_vectors.riscv64 := rv64gcv
$(if $(_vectors.$(_target)),,$(error CXX='$(CXX)' does not build for x86_64 or riscv64, which are all that have vector kernels))

_out := $(BUILD_DIR)/$(_target)
# ggml's tables of functions have optional entries, which are left out.
_flags := -std=c++20 -O2 -fPIC -fvisibility=hidden -fno-exceptions -Wall -Wextra -Wno-missing-field-initializers \
  -I$(_here)../../kernels -I'$(_ggml)/include' -I'$(_ggml)/src'

.DELETE_ON_ERROR:
.PHONY: library _always

library: $(_out)/libggml-mxkit.so
	@echo '$(abspath $<)'

# It changes only when the compiler, the flags or ggml's headers do, and everything depends on it.
$(_out)/stamp: _always
	@mkdir -p $(@D)
	@now="$$($(CXX) --version && echo $(CXX) $(CXXFLAGS) $(LDFLAGS) && cat '$(_ggml)'/include/*.h '$(_ggml)'/src/*.h | cksum)" && \
	  { [ "$$now" = "$$(cat $@ 2>/dev/null)" ] || printf '%s\n' "$$now" >$@; }

_headers := $(shell find $(_here) $(_here)../../kernels -name '*.hpp')
$(_out)/entry.o: _march = $(CXXFLAGS) -march=$(_oldest.$(_target))
$(_out)/device.o: _march = -march=$(_vectors.$(_target)) $(CXXFLAGS)
$(_out)/%.o: $(_here)glue/%.cpp $(_headers) $(_out)/stamp
	@echo "  CXX $@" >&2
	@$(CXX) $(_flags) $(_march) -c $< -o $@

# ggml's own functions are those of the program that loads the library.
$(_out)/libggml-mxkit.so: $(_out)/entry.o $(_out)/device.o
	@$(CXX) -shared $^ -l:libgomp.so.1 $(LDFLAGS) -o $@.$$$$ && mv $@.$$$$ $@
