// Unwinds by an exception, by cancellation and by pthread_exit(), before and after commands.
#include <pthread.h>
#include <unistd.h>

#include <iostream>
#include <stdexcept>

namespace
{

struct witness {
    const char *name;
    ~witness()
    {
        std::cout << "unwound " << name << std::endl;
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
        std::cout << error.what() << std::endl;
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
    std::cout << "checkpoint" << std::endl;
    while (unlink("go") != 0) {
        usleep(1000);
    }
    unwind();
}
