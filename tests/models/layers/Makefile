# Builds the PROGRAMS that are named, for the export in EXPORT_DIR; test_exported_layers.py calls this.
PLATFORM := baremetal
override CXXFLAGS += -I$(EXPORT_DIR) -ffp-contract=off -Werror
include ../../../Makefile.common
