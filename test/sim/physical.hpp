// The memory behind the addresses. Each process keeps all that it allocates in one sparse file,
// which other processes open through /proc.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace sim {

inline constexpr std::size_t kPage = 4096;
inline constexpr std::size_t kGranule = std::size_t{2} << 20;
inline constexpr std::size_t kDeviceBytes = std::size_t{16} << 30;

inline std::size_t round_up(std::size_t size, std::size_t unit) {
    return (size + unit - 1) / unit * unit;
}

// Lasts until the last process lets go, as a GPU's memory does.
class Physical {
  public:
    // Names the memory to another process.
    struct Token {
        std::int32_t process;
        std::int32_t file;
        std::uint64_t offset;
        std::uint64_t size;
        std::int32_t device;      // physical; -1 for the host
        std::int32_t exportable;  // by these types of handle
        std::uint64_t address;    // in the owner, once it has an IPC handle
    };

    static std::shared_ptr<Physical> create(std::size_t size, int device, int exportable);
    static std::shared_ptr<Physical> open(const Token& token);

    // Of this process's allocations, including those that only its peers still hold.
    static std::size_t bytes_in_use();

    struct Store;
    Physical(Store& store, const Token& token);
    Physical(const Physical&) = delete;
    Physical& operator=(const Physical&) = delete;
    ~Physical();

    void map_at(std::uintptr_t address) const;
    [[nodiscard]] const Token& token() const { return token_; }

  private:
    Store& store_;
    Token token_;
};

}  // namespace sim
