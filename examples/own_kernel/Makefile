PROGRAMS := my_kernel
MXKIT ?= $(or $(shell mxkit --sources 2>/dev/null),../..)
include $(MXKIT)/Makefile.common
