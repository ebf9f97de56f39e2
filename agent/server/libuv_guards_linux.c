/* The first would open a process-wide pipe and register a fork handler. The others are libuv's
 * exit destructor, which would close that pipe's numbers in the host's descriptor table. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void __wrap_uv__signal_global_once_init(void)
{
}

void __wrap_uv__signal_cleanup(void)
{
}

void __wrap_uv__threadpool_cleanup(void)
{
}

void __wrap_uv__process_title_cleanup(void)
{
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
