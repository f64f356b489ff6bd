#pragma once

namespace ucxvmm {

// Base of the classes that own a handle or whose address others hold.
class Immovable {
  public:
    Immovable(const Immovable&) = delete;
    Immovable& operator=(const Immovable&) = delete;

  protected:
    Immovable() = default;
    ~Immovable() = default;
};

}  // namespace ucxvmm
