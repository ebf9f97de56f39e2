/* The containers of C++ and Rust as owners, against what the hosts have counted themselves. */
#include "tests/support/owners.h"

#define LIBCXX BUILD_DIR "/libcxx/usr/lib/llvm-14"
#define STORE "g_service->store->"

static void check_cxx(const char *program)
{
    static const struct account accounts[] = {
        {"series", STORE "series", "std::unordered_map<std::string, std::vector<Sample>>", 3000},
        {"orders", STORE "orders", "std::map<int, std::unique_ptr<shop::Order>>", 2000},
        {"refunds", STORE "refunds", "std::vector<std::shared_ptr<shop::Refund>>", 1000},
        {"log", STORE "log", "std::list<std::string>", 900},
        {"queue", STORE "queue", "std::deque<shop::Order>", 0},
        {"recent", STORE "recent", "std::forward_list<Sample>", 700},
        {"banner", STORE "banner", "std::optional<std::string>", 0},
        {"root", STORE "root", "Folder", 0},
        {"context", "g_context", "Exporter", 0},
        {"local", "thread \"contained\": main(): local", "std::vector<Sample>", 5000},
    };
    struct host host = host_start("%s", program);
    json_t *result = all_owners(host.pid, "");
    check_accounts(&host, result, accounts, COUNT_OF(accounts));
    ck_assert_int_eq(blocks_under(result, STORE "series", "Sample[]"), 3000);
    ck_assert_int_eq(figure(owner_at(result, STORE "series[].second"), "entries"), 3000 * 50);
    ck_assert_str_eq(json_get_text(owner_at(result, STORE "series[]"), "type"),
                     "std::pair<std::string, std::vector<Sample>>");
    ck_assert_int_eq(blocks_under(result, STORE "orders", "shop::Order"), 2000);
    ck_assert_int_eq(blocks_under(result, STORE "refunds", "shop::Refund"), 1000);
    ck_assert_int_eq(blocks_under(result, STORE "root", "Folder"), 3 + 9 + 27 + 81 + 243);
    ck_assert_int_eq(blocks_under(result, "g_context->pending", "int[]"), 1);
}

static void check_cxx_built_by(const char *compiler)
{
    must_run(text("%s -std=c++17 -O2 -I" SOURCE_DIR " " SOURCE_DIR
                  "/tests/hosts/contained.cc -o contained",
                  compiler));
    check_cxx("./contained");
}

START_TEST(libstdcxx_by_gcc)
{
    check_cxx(HOSTS "contained");
}
END_TEST

START_TEST(libstdcxx_by_gcc_with_dwarf_4_and_type_units)
{
    check_cxx_built_by("g++ -gdwarf-4 -fdebug-types-section");
}
END_TEST

START_TEST(libstdcxx_by_clang)
{
    check_cxx_built_by("clang++ -g");
}
END_TEST

START_TEST(libcxx_by_clang)
{
    check_cxx_built_by("clang++ -g -nostdinc++ -nostdlib++ -isystem " LIBCXX "/include/c++/v1 "
                       "-Wl,--whole-archive " LIBCXX
                       "/lib/libc++.a -Wl,--no-whole-archive,-z,muldefs");
}
END_TEST

START_TEST(libstdcxx_is_recognised_in_a_stripped_program)
{
    must_run("strip -o contained " HOSTS "contained");
    struct host host = host_start("./contained");
    json_t *result = all_owners(host.pid, "");
    const json_t *store =
        owner_at(result, text("%s[+0x8]", unnamed_global("contained", "g_service")));
    static const struct {
        const char *account;
        const char *shape;
    } containers[] = {{"series", "std::unordered_map or set"},
                      {"refunds", "std::vector"},
                      {"log", "std::list"},
                      {"queue", "std::deque"},
                      {"banner", "text"}};
    for (size_t i = 0; i < COUNT_OF(containers); i++) {
        const json_t *owner = find_entry(store, "owners", "shape", containers[i].shape);
        ck_assert_msg(owner != NULL, "no %s in %s", containers[i].shape, shown(store));
        ck_assert_int_eq(figure(owner, "bytes"), host_number(&host, "%s", containers[i].account));
    }
    ck_assert_int_eq(figure(find_entry(store, "owners", "shape", "std::map or set"), "entries"),
                     2000);
}
END_TEST

START_TEST(the_collections_of_rust)
{
    static const struct account accounts[] = {
        {"users", "STATE.users", "HashMap<u64, User>", 0},
        {"index", "STATE.index", "BTreeMap<u32, String>", 0},
        {"pages", "STATE.pages", "Vec<Box<Page>>", 1000},
        {"friends", "STATE.friends", "Vec<Arc<User>>", 0},
        {"events", "STATE.events", "Vec<Event>", 0},
    };
    must_run("/usr/bin/rustc --edition 2021 -O -g " SOURCE_DIR "/tests/hosts/collections.rs");
    struct host host = host_start("./collections");
    json_t *result = all_owners(host.pid, "");
    check_accounts(&host, result, accounts, COUNT_OF(accounts));
    ck_assert_int_eq(blocks_under(result, "STATE.users[].1.name", "u8[]"), 3000);
    ck_assert_int_eq(blocks_under(result, "STATE.index.vals[]", "u8[]"), 2000);
    ck_assert_int_eq(blocks_under(result, "STATE.pages", "Page"), 1000);
    ck_assert_int_eq(blocks_under(result, "STATE.friends", "User"), 500);
    ck_assert_str_eq(json_get_text(owner_at(result, "STATE.events[].Said"), "type"), "String");
}
END_TEST

int main(void)
{
    return RUN_TESTS(libstdcxx_by_gcc, libstdcxx_by_gcc_with_dwarf_4_and_type_units,
                     libstdcxx_by_clang, libcxx_by_clang,
                     libstdcxx_is_recognised_in_a_stripped_program, the_collections_of_rust);
}
