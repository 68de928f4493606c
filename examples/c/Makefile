# Builds layer.c, the two parts of libmxkit.a that it calls, and a driver for the harness.
PROGRAMS := check_layer
MXKIT_C_SOURCES := layer.c
MXKIT_C_PARTS := mx-int8 matmul-mxint8
MXKIT ?= $(or $(shell mxkit --sources 2>/dev/null),../..)
include $(MXKIT)/Makefile.common
