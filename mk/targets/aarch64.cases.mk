SHORT_TESTS := $(addprefix e2e/,attach attach_aarch64 heap_dump leaks profile_hooks)
SHORT_HOSTS := allocating graph hideouts signed_aarch64 tls_plugin waiter watchful woken_aarch64
SHORT_CASES := \
    a_sleep_goes_on_and_does_not_start_over \
    a_wait_for_a_signal_ends_with_that_signal_only \
    vectors_of_each_length_come_back_by_ptrace_and_by_the_frame \
    a_signal_during_an_attach_ends_the_wait_and_no_stop_does \
    stacks_are_whole_with_signed_return_addresses \
    a_known_graph_has_exact_counts_retained_sizes_and_roots \
    no_hidden_block_is_a_leak_until_it_is_forgotten \
    a_call_that_fails_changes_no_figure_and_errno_is_the_allocators

NOT_EMULATED :=
