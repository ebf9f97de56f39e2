# The agent's private, position-independent copies of libuv, jansson and libunwind.

DEPS ?= $(BUILD)/deps
# A folder that holds libuv/, jansson/ and libunwind/. Left alone, they come from Debian.
FETCHED := build/sources
SOURCES ?= $(FETCHED)

DEPS_CFLAGS := -O2 -g -DNDEBUG -fPIC -ffunction-sections -fdata-sections -w
DEPS_LIBS ?= $(DEPS)/lib/libuv.a $(DEPS)/lib/libjansson.a $(DEPS)/lib/libunwind.a
DEPS_CMAKE = cmake -DCMAKE_C_COMPILER=$(CC) -DCMAKE_C_FLAGS='$(DEPS_CFLAGS) $(TARGET_CFLAGS)' \
    $(CMAKE_TARGET)

# Runs a library's own build, and shows its output only if it fails.
quietly = ($(1)) >$@.log 2>&1 || { cat $@.log; exit 1; }

$(FETCHED)/libunwind:
	@echo "  FETCH   libuv jansson libunwind"
	$(Q)mk/fetch-sources $(FETCHED)

$(DEPS)/lib $(DEPS)/include:
	$(Q)mkdir -p $@

$(DEPS_LIBS): | $(SOURCES)/libunwind $(DEPS)/lib $(DEPS)/include

# The renamed calls land in agent/server/libuv_guards.c.
$(DEPS)/lib/libuv.a:
	@echo "  BUILD   libuv"
	+$(Q)$(call quietly,$(DEPS_CMAKE) -S $(SOURCES)/libuv -B $(DEPS)/libuv -DBUILD_TESTING=OFF && \
	    $(MAKE) -C $(DEPS)/libuv uv_a)
	$(Q)cp -R $(SOURCES)/libuv/include/. $(DEPS)/include
	$(Q)$(OBJCOPY) --redefine-sym abort=libuv_abort $(DEPS)/libuv/libuv*.a $@

$(DEPS)/lib/libjansson.a:
	@echo "  BUILD   jansson"
	+$(Q)$(call quietly,$(DEPS_CMAKE) -S $(SOURCES)/jansson -B $(DEPS)/jansson \
	    -DJANSSON_BUILD_DOCS=OFF -DJANSSON_WITHOUT_TESTS=ON -DJANSSON_EXAMPLES=OFF && \
	    $(MAKE) -C $(DEPS)/jansson jansson)
	$(Q)cp $(DEPS)/jansson/include/*.h $(DEPS)/include
	$(Q)cp $(DEPS)/jansson/lib/libjansson.a $@

# The renamed calls land in agent/host/libunwind_guards.c.
UNWIND_RENAMES := $(foreach call,pipe2 read syscall dl_iterate_phdr pthread_mutex_lock \
    pthread_mutex_unlock,--redefine-sym $(call)=libunwind_$(call))

$(DEPS)/lib/libunwind.a:
	@echo "  BUILD   libunwind"
	$(Q)rm -rf $(DEPS)/libunwind && cp -pR $(SOURCES)/libunwind $(DEPS)/libunwind
	+$(Q)$(call quietly,cd $(DEPS)/libunwind && \
	    ./configure CC=$(CC) CFLAGS='$(DEPS_CFLAGS) $(TARGET_CFLAGS)' $(CONFIGURE_TARGET) \
	        --disable-shared --disable-coredump \
	        --disable-ptrace --disable-setjmp --disable-tests --disable-documentation \
	        --disable-minidebuginfo --disable-zlibdebuginfo --disable-cxx-exceptions \
	        --disable-debug-frame --disable-weak-backtrace --disable-dependency-tracking && \
	    $(MAKE) -C src -o Makefile.in -o Makefile libunwind.la)
	$(Q)cp $(DEPS)/libunwind/include/libunwind*.h $(DEPS)/include
	$(Q)$(OBJCOPY) $(UNWIND_RENAMES) $(DEPS)/libunwind/src/.libs/libunwind.a $@
