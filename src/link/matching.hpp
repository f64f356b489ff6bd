// MPI's matching: a message takes the oldest receive that fits it, and a receive the oldest
// message.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/list.hpp"

namespace ucxvmm::link {

struct ByTag;
struct ByAge;

struct Posted : ListNode<ByTag> {
    std::uint64_t tag = 0;
    std::uint64_t mask = 0;
    std::uint64_t order = 0;
};

struct Unexpected : ListNode<ByTag>, ListNode<ByAge> {
    std::uint64_t tag = 0;
};

// Entries hashed by their tags, with those of one tag in order.
template <class Entry>
class TagTable {
  public:
    explicit TagTable(std::uint64_t mask) : mask_(mask) {}

    Entry* oldest(std::uint64_t tag) {
        return bucket(tag).find([&](const Entry& one) { return ((one.tag ^ tag) & mask_) == 0; });
    }

    void add(Entry& entry) {
        if (++size_ > buckets_.size()) {
            grow();
        }
        bucket(entry.tag).push_back(entry);
    }

    void remove(Entry& entry) {
        entry.ListNode<ByTag>::unlink();
        --size_;
    }

  private:
    using Bucket = List<Entry, ByTag>;

    Bucket& bucket(std::uint64_t tag) {
        constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
        return buckets_[(tag & mask_) * kGoldenRatio >> shift_];
    }

    void grow() {
        std::vector<Bucket> old = std::exchange(buckets_, std::vector<Bucket>(4 * buckets_.size()));
        shift_ -= 2;
        for (Bucket& one : old) {
            while (Entry* entry = one.pop_front()) {
                bucket(entry->tag).push_back(*entry);
            }
        }
    }

    std::uint64_t mask_;
    unsigned shift_ = 56;
    std::vector<Bucket> buckets_ = std::vector<Bucket>(256);
    std::size_t size_ = 0;
};

class Matcher {
  public:
    // Given the mask of a receive that has no wildcard.
    explicit Matcher(std::uint64_t exact) : exact_(exact), posted_(exact), unexpected_(exact) {}

    void post(Posted& receive) {
        receive.order = ++posts_;
        receive.mask == exact_ ? posted_.add(receive) : wildcards_.push_back(receive);
    }

    void remove(Posted& receive) {
        receive.mask == exact_ ? posted_.remove(receive) : receive.unlink();
    }

    Posted* take_receive(std::uint64_t tag) {
        Posted* found = posted_.oldest(tag);
        Posted* wild = wildcards_.find([&](const Posted& one) {
            return (found != nullptr && one.order > found->order) ||
                   ((one.tag ^ tag) & one.mask) == 0;
        });
        if (wild != nullptr && (found == nullptr || wild->order < found->order)) {
            found = wild;
        }
        if (found != nullptr) {
            remove(*found);
        }
        return found;
    }

    void keep(Unexpected& message) {
        unexpected_.add(message);
        by_age_.push_back(message);
    }

    void remove(Unexpected& message) {
        unexpected_.remove(message);
        message.ListNode<ByAge>::unlink();
    }

    Unexpected* find_message(std::uint64_t tag, std::uint64_t mask) {
        if (by_age_.empty()) {
            return nullptr;
        }
        return mask == exact_ ? unexpected_.oldest(tag) : by_age_.find([&](const Unexpected& one) {
            return ((one.tag ^ tag) & mask) == 0;
        });
    }

  private:
    std::uint64_t exact_;
    std::uint64_t posts_ = 0;
    TagTable<Posted> posted_;
    List<Posted, ByTag> wildcards_;
    TagTable<Unexpected> unexpected_;
    List<Unexpected, ByAge> by_age_;
};

}  // namespace ucxvmm::link
