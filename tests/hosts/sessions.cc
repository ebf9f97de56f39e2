/* C++ objects of several kinds of class. "sessions N" adds to a global map, "shapes N" makes N of
 * each other class and "drop" destroys those. The answer is what the heap grew by, as usable bytes.
 */
#include <malloc.h>

#include <cstdio>
#include <memory>
#include <unordered_map>
#include <vector>

struct Object {
    virtual ~Object() = default;
};

struct Listener {
    virtual ~Listener() = default;
    long events = 0;
};

namespace shop
{
struct Session : Object {
    char state[1008] = {1};
};

template <typename Item, int Count> struct Box : Object {
    Item items[Count] = {};
};

struct Widget : Object, Listener {
    char pixels[48] = {};
};

struct Left : virtual Object {
    long left = 0;
};

struct Right : virtual Object {
    long right = 0;
};

struct Diamond : Left, Right {
    char tip[8] = {};
};
} // namespace shop

namespace
{
struct Hidden : Object {
    char secret[80] = {};
};
} // namespace

std::unordered_map<long, std::unique_ptr<shop::Session>> session_map;
std::vector<std::unique_ptr<Object>> objects;
std::vector<std::unique_ptr<Listener>> listeners;

static void add_shapes()
{
    objects.emplace_back(new shop::Box<int, 4>);
    objects.emplace_back(new shop::Box<std::pair<char, double>, 100>);
    objects.emplace_back(new shop::Diamond);
    objects.emplace_back(new Hidden);
    /* This points into the middle of the object. */
    listeners.emplace_back(new shop::Widget);
}

static long in_use()
{
    struct mallinfo2 figures = mallinfo2();
    return static_cast<long>(figures.uordblks + figures.hblkhd);
}

int main()
{
    setlinebuf(stdout);
    puts("ready");
    for (char line[64]; fgets(line, sizeof line, stdin) != nullptr;) {
        long before = in_use();
        long count = 0;
        if (sscanf(line, "sessions %ld", &count) == 1) {
            for (long i = 0; i < count; i++) {
                session_map.emplace(session_map.size(), std::make_unique<shop::Session>());
            }
            before += 2 * count * static_cast<long>(sizeof(size_t));
        } else if (sscanf(line, "shapes %ld", &count) == 1) {
            for (long i = 0; i < count; i++) {
                add_shapes();
            }
            before += 5 * count * static_cast<long>(sizeof(size_t));
        } else {
            objects.clear();
            listeners.clear();
        }
        printf("%ld\n", in_use() - before);
    }
    return 0;
}
