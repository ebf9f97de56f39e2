# The agent and its private libraries under ThreadSanitizer. It is of use only to its test.
TARGET_CFLAGS := -fsanitize=thread -Wno-tsan
LDFLAGS += -fsanitize=thread
CFLAGS := -O1 -g
PRODUCTS := $(BUILD)/libhpcmd.so
TESTS :=
