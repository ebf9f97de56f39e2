# Windows on x64, by mingw-w64: hpcmd.exe and hpcmd.dll.

TRIPLE := x86_64-w64-mingw32
CC := $(TRIPLE)-gcc
CXX := $(TRIPLE)-g++
AR := $(TRIPLE)-ar
OBJCOPY := $(TRIPLE)-objcopy
# The sources that end in _x86_64 are about Linux's registers and ELF.
PLATFORM := win32
# A DLL has no visibility but its list of exports, and gcc says so at each attribute.
TARGET_CFLAGS := -include $(CURDIR)/common/os/prelude_win32.h -Wno-attributes
# For what is built without the prelude: with these, <windows.h> takes a tenth of the time to read.
NO_INTRINSICS := -D_X86INTRIN_H_INCLUDED -D__X86INTRIN_H
# Line tables are enough to place a crash. The rest would repeat <windows.h> in every object.
ifeq ($(origin CFLAGS),file)
CFLAGS := -O2 -g1
endif
CLANG_TARGET := --target=$(TRIPLE)
DEPS_LIBS = $(DEPS)/lib/libuv.a $(DEPS)/lib/libjansson.a
LEFT_OUT := agent/allocators/glibc/% agent/allocators/jemalloc% \
    agent/runtime/libunwind_guards.% \
    common/allocators/glibc/% common/allocators/jemalloc/% common/allocators/mimalloc/% \
    common/allocators/mallocng/% common/allocators/tcmalloc/% common/allocators/google_tcmalloc/%
PRODUCTS = $(BUILD)/hpcmd.dll

-include mk/targets/windows/cli.mk
