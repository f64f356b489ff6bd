#include "test/sim/physical.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <string>

#include "test/sim/calls.hpp"

namespace sim {
namespace {

// The file is cut into slots that are never reused, each large enough for any allocation.
constexpr std::size_t kSlots = std::size_t{1} << 22;

struct Ledger {
    std::atomic<std::size_t> slots_taken;
    std::atomic<std::size_t> bytes_in_use;
    std::array<std::atomic<int>, kSlots> holders;
};

}  // namespace

struct Physical::Store {
    int file = -1;
    Ledger* ledger = nullptr;

    // The slot at offset 0 is the ledger's.
    static Store& of(int process, int its_file) {
        struct Stores {
            std::mutex mutex;
            std::map<int, Store> by_process;
        };
        auto& stores = forever<Stores>();
        const std::lock_guard lock(stores.mutex);
        Store& store = stores.by_process[process];
        if (store.ledger == nullptr) {
            if (process == getpid()) {
                store.file = memfd_create("simulated GPU memory", MFD_CLOEXEC);
                require(ftruncate(store.file, kSlots * kDeviceBytes) == 0,
                        CUDA_ERROR_OUT_OF_MEMORY);
            } else {
                const std::string path =
                    "/proc/" + std::to_string(process) + "/fd/" + std::to_string(its_file);
                store.file = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
            }
            void* ledger =
                mmap(nullptr, sizeof(Ledger), PROT_READ | PROT_WRITE, MAP_SHARED, store.file, 0);
            require(ledger != MAP_FAILED);
            store.ledger = static_cast<Ledger*>(ledger);
        }
        return store;
    }

    [[nodiscard]] std::atomic<int>& holders(const Token& token) const {
        require(token.offset / kDeviceBytes < kSlots);
        return ledger->holders.at(token.offset / kDeviceBytes);
    }
};

std::shared_ptr<Physical> Physical::create(std::size_t size, int device, int exportable) {
    Store& store = Store::of(getpid(), -1);
    require(size <= kDeviceBytes - store.ledger->bytes_in_use, CUDA_ERROR_OUT_OF_MEMORY);
    const Token token{getpid(), store.file, ++store.ledger->slots_taken * kDeviceBytes,
                      size,     device,     exportable};
    store.holders(token) = 1;
    store.ledger->bytes_in_use += size;
    return std::make_shared<Physical>(store, token);
}

std::shared_ptr<Physical> Physical::open(const Token& token) {
    Store& store = Store::of(token.process, token.file);
    for (int holders = store.holders(token);;) {
        require(holders > 0);
        if (store.holders(token).compare_exchange_weak(holders, holders + 1)) {
            return std::make_shared<Physical>(store, token);
        }
    }
}

std::size_t Physical::bytes_in_use() {
    return Store::of(getpid(), -1).ledger->bytes_in_use;
}

Physical::Physical(Store& store, const Token& token) : store_(store), token_(token) {}

Physical::~Physical() {
    if (--store_.ledger->holders[token_.offset / kDeviceBytes] == 0) {
        fallocate(store_.file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  static_cast<off_t>(token_.offset), static_cast<off_t>(kDeviceBytes));
        store_.ledger->bytes_in_use -= token_.size;
    }
}

void Physical::map_at(std::uintptr_t address) const {
    require(
        mmap(reinterpret_cast<void*>(address), round_up(token_.size, kPage), PROT_READ | PROT_WRITE,
             MAP_SHARED | MAP_FIXED, store_.file, static_cast<off_t>(token_.offset)) != MAP_FAILED,
        CUDA_ERROR_OUT_OF_MEMORY);
}

}  // namespace sim
