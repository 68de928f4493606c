PROGRAMS := driver
include $(MXKIT)/Makefile.common
