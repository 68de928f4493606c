PROGRAMS := my_kernel
MXKIT ?= ../..
include $(MXKIT)/Makefile.common
