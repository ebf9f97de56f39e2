# Linux on aarch64, built on another machine and tested in an emulator. See docs/aarch64.md.

TRIPLE := aarch64-linux-gnu
CC := $(TRIPLE)-gcc
CXX := $(TRIPLE)-g++
AR := $(TRIPLE)-ar
OBJCOPY := $(TRIPLE)-objcopy
PLATFORM := linux glibc aarch64
CLANG_TARGET := --target=$(TRIPLE)

# The CLI's and the tests' libraries. After the compiler's own folders, which have libc.
LIBRARIES := $(abspath $(BUILD)/libraries)
LIBRARY_PACKAGES := check libdw-dev libdw1 libelf-dev libelf1 libiberty-dev libjansson-dev \
    libjansson4 libsubunit-dev libsubunit0 zlib1g zlib1g-dev
TARGET_CFLAGS := -idirafter $(LIBRARIES)/usr/include -idirafter $(LIBRARIES)/usr/include/$(TRIPLE)
override LDFLAGS += -L$(LIBRARIES)/usr/lib/$(TRIPLE) -Wl,--allow-shlib-undefined

# The manual is the same, and its generator would not run here.
PRODUCTS = $(BUILD)/hpcmd $(BUILD)/libhpcmd.so
