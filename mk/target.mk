# make TARGET=NAME builds into build/NAME, with the settings of mk/targets/NAME.mk. That file is
# read before the rules, and mk/targets/NAME.rules.mk, if there is one, after them.
#
# A source whose name ends in one of PLATFORM_SUFFIXES, as peer_linux.c does, is built only where
# PLATFORM has that word. So is everything in a folder of that name under tests/.

PLATFORM_SUFFIXES := linux win32 x86_64 aarch64 glibc musl
NATIVE_PLATFORM := linux glibc $(shell uname -m)

BUILD ?= build$(TARGET:%=/%)
PLATFORM := $(NATIVE_PLATFORM)
# Patterns of further sources that the target does without.
LEFT_OUT :=
# What the compiler, and clang as a checker, need to be told of the target.
TARGET_CFLAGS :=
CLANG_TARGET :=

ifdef TARGET
ifeq ($(wildcard mk/targets/$(TARGET).mk),)
$(error TARGET is one of: $(sort $(basename $(basename $(notdir $(wildcard mk/targets/*.mk))))))
endif
include mk/targets/$(TARGET).mk
endif

# Of the files $(2), those that suit the platform $(1).
suited_to = $(filter-out $(foreach word,$(filter-out $(1),$(PLATFORM_SUFFIXES)), \
    %_$(word).c %_$(word).h %_$(word).cc tests/$(word)/%),$(2))
for_target = $(filter-out $(LEFT_OUT),$(call suited_to,$(PLATFORM),$(1)))
