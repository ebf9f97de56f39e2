/* Python's frames in real programs. The argument is the folder that make test-frames fills. */
#include <stdlib.h>

#include "tests/support/profiling.h"
#include "tests/support/runtime_frames.h"

static const char *folder;

static void write_file(const char *name, const char *contents)
{
    FILE *file = fopen(name, "w");
    fputs(contents, file);
    fclose(file);
}

static void assert_first_site(pid_t pid, const char *place)
{
    assert_contains(hpcmd("%d profile_dump --top 1", pid).out, place);
}

/* Runs the script's grow() under a profile. */
static struct host run_script(const char *python, const char *script)
{
    write_file("app.py", text("%s\nprint('ready', flush=True)\n"
                              "for line in __import__('sys').stdin: grow(); print(0, flush=True)\n",
                              script));
    struct host host = host_start("%s/%s/bin/python app.py", folder, python);
    ask(host.pid, "profile_start");
    host_ask(&host, "grow");
    return host;
}

START_TEST(a_gunicorn_workers_first_site_is_the_line_that_fills_its_cache)
{
    write_file("app.py", "import os\n"
                         "CACHE = {}\n"
                         "def app(request, start):\n"
                         "    CACHE[len(CACHE)] = [{'id': i} for i in range(2000)]\n"
                         "    start('200 OK', [])\n"
                         "    return [b'%d\\n' % os.getpid()]\n");
    host_spawn("%s/programs/bin/gunicorn --threads 2 --bind unix:socket app:app 2>log", folder);
    const char *request = "curl -sf --unix-socket socket 'http://localhost/[1-100]'";
    eventually(shell("%s", request).status == 0);
    pid_t worker = atoi(shell("%s", request).out);
    ask(worker, "profile_start");
    ck_assert_int_eq(shell("%s", request).status, 0);
    assert_first_site(worker, "[mmap] app at app.py:4\n");
    assert_contains(hpcmd("%d threads", worker).out, "Arbiter.spawn_worker at arbiter.py:");
}

START_TEST(numpys_frames_in_a_list_name_the_line_that_keeps_them)
{
    struct host host =
        run_script("programs", "import numpy\n"
                               "FRAMES = []\n"
                               "def grow():\n"
                               "    for _ in range(50):\n"
                               "        FRAMES.append(numpy.ones((480, 640)) * 2)\n");
    assert_first_site(host.pid, "grow at app.py:5\n");
}

START_TEST(a_forgotten_reference_names_the_extensions_line_and_its_caller)
{
    write_file("leaky.c",
               "#include <Python.h>\n"
               "static PyObject *measure(PyObject *self, PyObject *none) {\n"
               "    PyObject *copy = PyBytes_FromStringAndSize(NULL, 10000);\n"
               "    return PyLong_FromSsize_t(PyBytes_Size(copy));\n"
               "}\n"
               "static PyMethodDef methods[] = {{\"measure\", measure, METH_NOARGS}, {0}};\n"
               "static PyModuleDef module = {PyModuleDef_HEAD_INIT, \"leaky\", 0, -1, methods};\n"
               "PyObject *PyInit_leaky(void) { return PyModule_Create(&module); }\n");
    ck_assert_int_eq(
        shell("cc -g -shared -fPIC -I%s/programs/include/python3.13 leaky.c -o leaky.so", folder)
            .status,
        0);
    struct host host = run_script("programs", "import leaky\n"
                                              "def grow():\n"
                                              "    for _ in range(5000): leaky.measure()\n");
    assert_first_site(host.pid, "measure at leaky.c:3\n");
    assert_first_site(host.pid, "grow at app.py:3\n");
}

/* A switch copies the C stack, and allocates in the midst of it. */
START_TEST(greenlets_have_their_own_frames)
{
    struct host host =
        run_script("programs", "import greenlet\n"
                               "KEPT = []\n"
                               "def serve():\n"
                               "    while True:\n"
                               "        KEPT.append(bytes(5000))\n"
                               "        greenlet.getcurrent().parent.switch()\n"
                               "def grow():\n"
                               "    tasks = [greenlet.greenlet(serve) for _ in range(50)]\n"
                               "    for task in tasks * 100: task.switch()\n");
    assert_first_site(host.pid, "serve at app.py:5\n");
    ask(host.pid, "profile_stop");
    ask(host.pid, "profile_start --interval 0");
    host_ask(&host, "grow");
    assert_first_site(host.pid, "serve at app.py:5\n");
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_free_threaded_build_gives_native_frames_and_a_note)
{
    struct host host =
        run_script("free-threaded", "def grow(): globals()['kept'] = bytes(1 << 30)");
    const json_t *dump = runtime_dump(host.pid);
    assert_contains(notes_of(dump), "this build of Python 3.14 cannot be read");
    assert_contains(runtime_names(json_array_get(json_object_get(dump, "sites"), 0)),
                    "_PyEval_EvalFrameDefault");
    assert_contains(notes_of(ask(host.pid, "threads")), "this build of Python 3.14 cannot be read");
}

int main(int count, char **arguments)
{
    folder = count > 1 ? arguments[1] : BUILD_DIR "/conda/frames";
    return RUN_TESTS(a_gunicorn_workers_first_site_is_the_line_that_fills_its_cache,
                     numpys_frames_in_a_list_name_the_line_that_keeps_them,
                     a_forgotten_reference_names_the_extensions_line_and_its_caller,
                     greenlets_have_their_own_frames,
                     a_free_threaded_build_gives_native_frames_and_a_note);
}
