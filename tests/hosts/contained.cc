/* Holds memory in the containers of the C++ library. Answers an account's name with its bytes. */
#include <deque>
#include <forward_list>
#include <list>
#include <malloc.h>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "tests/hosts/host.h"

namespace
{

struct Account {
    const char *name;
    size_t bytes;
};

Account accounts[16];
/* A compiler may assume that operator new reads no variable. */
Account *volatile account = accounts;

void open_account(const char *name)
{
    account = account + 1;
    account->name = name;
}

} // namespace

__attribute__((noinline)) void *operator new(size_t size)
{
    void *block = calloc(1, size);
    account->bytes += malloc_usable_size(block);
    return block;
}

__attribute__((noinline)) void operator delete(void *block) noexcept
{
    account->bytes -= malloc_usable_size(block);
    free(block);
}

__attribute__((noinline)) void operator delete(void *block, size_t /*size*/) noexcept
{
    operator delete(block);
}

struct Sample {
    double time;
    double value;
};

namespace shop
{

struct Order {
    long id = 0;
    std::string note = std::string(100, 'n');
};

/* It has the size of an Order, whichever library it is. */
struct Refund {
    long id = 0;
    std::string reason = std::string(60, 'r');
};

} // namespace shop

struct Plugin {
    virtual ~Plugin() = default;
};

struct Exporter : Plugin {
    std::vector<int> pending = std::vector<int>(20000);
};

struct Folder {
    std::vector<std::unique_ptr<Folder>> children;
    char name[100];
};

struct Store {
    std::unordered_map<std::string, std::vector<Sample>> series;
    std::map<int, std::unique_ptr<shop::Order>> orders;
    std::vector<std::shared_ptr<shop::Refund>> refunds;
    std::list<std::string> log;
    std::deque<shop::Order> queue;
    std::forward_list<Sample> recent;
    std::optional<std::string> banner;
    Folder root;
};

struct Service {
    std::shared_ptr<Store> store;
};

std::unique_ptr<Service> g_service;
void *g_context;
/* These are fewer hops from a root than the owners of what they point to. */
shop::Order *g_last_order;
std::list<std::string>::iterator g_unread;

/* NOLINTNEXTLINE(misc-no-recursion): the depth is small */
static void grow(Folder &folder, int depth)
{
    for (int i = 0; depth > 0 && i < 3; i++) {
        folder.children.push_back(std::make_unique<Folder>());
        grow(*folder.children.back(), depth - 1);
    }
}

__attribute__((noinline)) static void fill(Store &store)
{
    open_account("series");
    for (int i = 0; i < 3000; i++) {
        store.series["a name too long to be kept inline " + std::to_string(i)].resize(50);
    }
    open_account("orders");
    for (int i = 0; i < 2000; i++) {
        store.orders[i] = std::make_unique<shop::Order>();
    }
    g_last_order = store.orders[1999].get();
    open_account("refunds");
    for (int i = 0; i < 1000; i++) {
        store.refunds.push_back(std::make_shared<shop::Refund>());
    }
    open_account("log");
    store.log.resize(900, std::string(80, 'l'));
    g_unread = store.log.begin();
    /* Even an empty deque has blocks. */
    open_account("other");
    std::deque<shop::Order> *queue = &store.queue;
    queue->~deque();
    open_account("queue");
    new (queue) std::deque<shop::Order>(800);
    open_account("recent");
    store.recent.resize(700);
    open_account("banner");
    store.banner = std::string(30000, 'b');
    open_account("root");
    grow(store.root, 5);
    open_account("context");
    g_context = static_cast<Plugin *>(new Exporter);
    open_account("other");
}

int main()
{
    g_service = std::make_unique<Service>();
    g_service->store = std::make_shared<Store>();
    fill(*g_service->store);
    open_account("local");
    std::vector<Sample> local(5000);
    host_keep(&local);
    host_say("ready");
    for (const char *line = nullptr; (line = host_listen()) != nullptr;) {
        const Account *found = account;
        while (found > accounts && strcmp(found->name, line) != 0) {
            found--;
        }
        host_say("%zu", found->bytes);
    }
    return 0;
}
