# The libraries are built as their authors meant, without our prelude.
$(DEPS_LIBS): TARGET_CFLAGS :=

-include mk/targets/windows/cli.rules.mk
