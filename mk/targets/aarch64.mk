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
    libjansson4 libsubunit-dev libsubunit0 libzstd-dev libzstd1 zlib1g zlib1g-dev
TARGET_CFLAGS := -idirafter $(LIBRARIES)/usr/include -idirafter $(LIBRARIES)/usr/include/$(TRIPLE)
override LDFLAGS += -L$(LIBRARIES)/usr/lib/$(TRIPLE) -Wl,--allow-shlib-undefined

# The manual is the same, and its generator would not run here.
PRODUCTS = $(BUILD)/hpcmd $(BUILD)/libhpcmd.so

# make TARGET=aarch64 test runs every test in the emulator but for those of NOT_EMULATED. SHORT=1
# keeps to SHORT_CASES, TESTS='e2e/leaks unit/text' to those files, and CASES to those tests.
# PAGES=16k takes a kernel with pages of that size.
PAGES ?= 4k
# With SVE and pointer authentication, whose proper algorithm is slow to emulate.
EMULATED_CPU ?= max,pauth-impdef=on
KERNEL_4k := this linux-image-cloud-arm64
KERNEL_16k := trixie linux-image-arm64-16k
GUEST_PACKAGES_short := base-passwd binutils busybox coreutils dash grep gzip libc-bin libdw1 \
    libjansson4 libsubunit0 libzstd1 mawk mount sed strace util-linux
GUEST_PACKAGES_long := $(GUEST_PACKAGES_short) bash bsdutils diffutils findutils gcc jq libc6-dev \
    libjemalloc-dev libmimalloc2.0 libtcmalloc-minimal4 libxml2-utils memcached perl-base procps \
    python3 redis-server socat sqlite3
include mk/targets/aarch64.cases.mk

FORM := $(if $(SHORT),short,long)
EMULATED_TESTS := $(TESTS)
override TESTS :=
