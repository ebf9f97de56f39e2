/* A library whose thread-local data glibc allocates on first use. */
/* build: -shared -fPIC */
static _Thread_local void *slot;

void **plugin_slot(void);
void **plugin_slot(void)
{
    return &slot;
}
