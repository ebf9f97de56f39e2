/* A Python extension that forgets a Py_DECREF, and that keeps memory from malloc(). It declares
 * what it uses of the stable ABI, so that one build serves every version.
 */
/* build: -shared -fPIC */
#include <stdlib.h>
#include <string.h>

enum {
    ONE_ARGUMENT = 8,
    STABLE_ABI = 3
};

struct method {
    const char *name;
    void *(*function)(void *module, void *argument);
    int flags;
    const char *doc;
};

struct module {
    long head[5];
    const char *name;
    const char *doc;
    long size;
    struct method *methods;
    void *rest[4];
};

/* NOLINTBEGIN(readability-identifier-naming): Python's names */
void *PyModule_Create2(struct module *module, int version);
void *PyObject_CallObject(void *callable, void *arguments);
void *PyBool_FromLong(long value);
long PyLong_AsLong(void *number);
void *PyCapsule_New(void *pointer, const char *name, void (*destructor)(void *));
void *PyInit_forgetful(void);

static void *call(void *module, void *callable)
{
    (void)module;
    return PyObject_CallObject(callable, NULL) != NULL ? PyBool_FromLong(1) : NULL;
}

static void *buffer(void *module, void *size)
{
    (void)module;
    size_t bytes = (size_t)PyLong_AsLong(size);
    return PyCapsule_New(memset(malloc(bytes), 1, bytes), NULL, NULL);
}

void *PyInit_forgetful(void)
{
    static struct method methods[] = {
        {"call", call, ONE_ARGUMENT, NULL}, {"buffer", buffer, ONE_ARGUMENT, NULL}, {0}};
    static struct module module = {
        .head = {1}, .name = "forgetful", .size = -1, .methods = methods};
    return PyModule_Create2(&module, STABLE_ABI);
}
/* NOLINTEND(readability-identifier-naming) */
