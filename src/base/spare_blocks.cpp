#include "base/spare_blocks.hpp"

#include <pthread.h>

#include <array>
#include <new>
#include <utility>

namespace ucxvmm {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t kMostBytes = 0;  // it must see each block freed
#else
constexpr std::size_t kMostBytes = std::size_t{1} << 20;
#endif

struct Link {
    Link* next;
};

// Plain data: the destructor of a thread_local is registered by a call that aborts without memory.
struct Spares {
    std::array<Link*, 256> by_words;
    std::size_t bytes;
    bool watched;
};

thread_local Spares spares;

bool has_list(std::size_t bytes) {
    return bytes > 0 && bytes % sizeof(Link) == 0 && bytes / sizeof(Link) < spares.by_words.size();
}

void delete_all(void* /*unused*/) {
    for (Link* block : std::exchange(spares, {}).by_words) {
        while (block != nullptr) {
            ::operator delete(std::exchange(block, block->next));
        }
    }
}

bool watch_thread() {
    static pthread_key_t key;
    static const bool made = pthread_key_create(&key, delete_all) == 0;
    return spares.watched = made && pthread_setspecific(key, &spares) == 0;
}

}  // namespace

void* take_spare_block(std::size_t bytes) noexcept {
    if (!has_list(bytes)) {
        return nullptr;
    }
    Link*& first = spares.by_words[bytes / sizeof(Link)];
    if (first == nullptr) {
        return nullptr;
    }
    spares.bytes -= bytes;
    return std::exchange(first, first->next);
}

bool keep_spare_block(void* block, std::size_t bytes) noexcept {
    if (block == nullptr || !has_list(bytes) || spares.bytes + bytes > kMostBytes ||
        !(spares.watched || watch_thread())) {
        return false;
    }
    Link*& first = spares.by_words[bytes / sizeof(Link)];
    first = new (block) Link{first};
    spares.bytes += bytes;
    return true;
}

}  // namespace ucxvmm
