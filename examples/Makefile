# The C++ examples. The drivers build for either PLATFORM; `make cublaslt_fp8` is a Linux program.
PROGRAMS := double_buffer own_convert
BUILD_DIR ?= ../build/examples
include ../Makefile.common

.PHONY: cublaslt_fp8
cublaslt_fp8:
	@mkdir -p $(BUILD_DIR)
	$(MXKIT_CXX) $(MXKIT_FLAGS) -std=c++20 -O2 -I../kernels cublaslt_fp8.cpp -o $(BUILD_DIR)/cublaslt_fp8.elf
