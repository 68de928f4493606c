# Builds llm.elf for the export in EXPORT_DIR. run.py calls this; see `make llm` at the top.
PROGRAMS := llm
PLATFORM := baremetal
BUILD_DIR ?= ../../build/llm
EXPORT_DIR ?= $(BUILD_DIR)/run
override CXXFLAGS += -I$(EXPORT_DIR) -fno-math-errno
include ../../Makefile.common
