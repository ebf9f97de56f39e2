# make          build/hpcmd, build/libhpcmd.so and the manual pages
# make demo     install what is missing, then run the main commands on a real program
# make test     the unit and end-to-end tests
# make lint     formatting, clang-tidy, both compilers' warnings, shellcheck
# make bench    hpcmd beside its peers
# make install  honours PREFIX and DESTDIR

BUILD ?= build
PREFIX ?= /usr/local
OBJCOPY ?= objcopy
CFLAGS ?= -O2 -g
Q := $(if $(V),,@)

SONAME := libhpcmd.so.0
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes
BASE_FLAGS = -std=c11 -D_GNU_SOURCE -I. -I$(BUILD)/generated $(WARNINGS)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all clean demo FORCE

include mk/deps.mk mk/product.mk mk/install.mk
-include mk/tests.mk mk/lint.mk

all: $(BUILD)/hpcmd $(BUILD)/libhpcmd.so $(BUILD)/man/hpcmd.1

demo:
	$(Q)mk/install-packages build demo
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) all
	$(Q)mk/demo $(BUILD)/hpcmd

clean:
	rm -rf $(BUILD)
