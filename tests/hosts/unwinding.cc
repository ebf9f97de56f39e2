// Unwinds by an exception, by cancellation and by pthread_exit(), before and after commands.
#include <pthread.h>
#include <stdexcept>

#include "tests/hosts/host.h"

namespace
{

struct witness {
    const char *name;
    ~witness()
    {
        host_say("unwound %s", name);
    }
};

void *wait_for_cancellation(void *)
{
    witness here{"by cancellation"};
    for (;;) {
        pause();
    }
}

void *leave(void *)
{
    witness here{"by pthread_exit"};
    pthread_exit(nullptr);
}

void unwind()
{
    try {
        witness here{"by an exception"};
        throw std::runtime_error("caught");
    } catch (const std::exception &error) {
        host_say("%s", error.what());
    }
    pthread_t thread;
    pthread_create(&thread, nullptr, leave, nullptr);
    pthread_join(thread, nullptr);
    pthread_create(&thread, nullptr, wait_for_cancellation, nullptr);
    pthread_cancel(thread);
    pthread_join(thread, nullptr);
}

} // namespace

int main()
{
    unwind();
    host_say("checkpoint");
    while (unlink("go") != 0) {
        usleep(1000);
    }
    unwind();
}
