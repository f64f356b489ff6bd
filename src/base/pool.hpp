#pragma once

#include <cstddef>
#include <new>
#include <utility>

#include "base/immovable.hpp"

namespace ucxvmm {

// Objects of one type, whose memory is used again, up to a bound. Not thread safe.
template <class T>
class Pool : Immovable {
  public:
    explicit Pool(std::size_t most_kept) : room_(kKeeps ? most_kept : 0) {}

    ~Pool() {
        while (spare_ != nullptr) {
            ::operator delete(std::exchange(spare_, spare_->next));
        }
    }

    // The constructor must not throw.
    template <class... Arguments>
    T& make(Arguments&&... arguments) {
        void* memory = spare_;
        if (spare_ == nullptr) {
            memory = ::operator new(sizeof(T));
        } else {
            spare_ = spare_->next;
            ++room_;
        }
        return *new (memory) T(std::forward<Arguments>(arguments)...);
    }

    void destroy(T& object) {
        object.~T();  // NOLINT(clang-analyzer-cplusplus.NewDelete): it loses track of a List's head
        if (room_ == 0) {
            return ::operator delete(&object);
        }
        --room_;
        spare_ = new (&object) Spare{spare_};
    }

  private:
#ifdef __SANITIZE_ADDRESS__
    static constexpr bool kKeeps = false;  // it must see each object freed
#else
    static constexpr bool kKeeps = true;
#endif

    struct Spare {
        Spare* next;
    };

    Spare* spare_ = nullptr;
    std::size_t room_;
};

}  // namespace ucxvmm
