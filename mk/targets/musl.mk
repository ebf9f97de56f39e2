# The agent for musl, and beside it the CLI, linked statically so that it runs on Alpine.

CC := musl-gcc
PLATFORM := $(NATIVE_PLATFORM:glibc=musl)
LEFT_OUT := agent/allocators/glibc/%
KERNEL_HEADERS := $(BUILD)/kernel-headers
TARGET_CFLAGS := -include $(CURDIR)/common/os/prelude_musl.h -idirafter $(KERNEL_HEADERS)
CLANG_TARGET := -nostdlibinc -isystem /usr/include/$(shell uname -m)-linux-musl

# The CLI and the test programs are built for the system's C library.
NATIVE_CC ?= cc
NATIVE_BUILD ?= build
NATIVE_OBJECTS = $(patsubst %.c,$(NATIVE_BUILD)/obj/cli/%.o,$(filter-out %_musl.c,$(CLI_SOURCES)))
override CLI_OBJECTS = $(NATIVE_OBJECTS) $(BUILD)/obj/cli/cli/static_musl.o
PRODUCTS = $(BUILD)/hpcmd $(BUILD)/libhpcmd.so $(BUILD)/glibc/$(SONAME)

TESTS ?= $(patsubst tests/%.c,%,$(wildcard tests/musl/*.c))
override TEST_HOSTS := $(addprefix $(BUILD)/tests/hosts/,allocating filtered free_pages idle \
    manners parked privileges recorded restless waiter walked_heap watchful)
