// Shared ownership within one VCI. Unlike std::shared_ptr it costs no atomic operation, of which a
// message would need eight.
#pragma once

#include <utility>

namespace ucxvmm {

struct Counted {
    int references = 0;
};

template <class T>
class Ref {
  public:
    Ref() = default;
    explicit Ref(T* object) : object_(object) {
        if (object_ != nullptr) {
            ++object_->references;
        }
    }
    Ref(const Ref& other) : Ref(other.object_) {}
    Ref(Ref&& other) noexcept : object_(other.release()) {}
    Ref& operator=(Ref other) noexcept {
        std::swap(object_, other.object_);
        return *this;
    }
    ~Ref() {
        // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDelete): it does not follow the count
        if (object_ != nullptr && --object_->references == 0) {
            delete object_;
        }
    }

    // These two carry a reference through memory that runs no destructor.
    T* release() { return std::exchange(object_, nullptr); }
    static Ref adopt(T* object) {
        Ref adopted;
        adopted.object_ = object;
        return adopted;
    }

    explicit operator bool() const { return object_ != nullptr; }
    T& operator*() const { return *object_; }
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDelete): it does not follow the count
    T* operator->() const { return object_; }

  private:
    T* object_ = nullptr;
};

}  // namespace ucxvmm
