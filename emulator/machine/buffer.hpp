#pragma once

#include <cstdlib>
#include <memory>
#include <new>

namespace kassay::emulator {

// Zeroed memory whose untouched pages cost nothing.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::size_t count) : items_(static_cast<T*>(std::calloc(count + 1, sizeof(T)))) {
    if (!items_) throw std::bad_alloc();
  }
  [[nodiscard]] T* get() const { return items_.get(); }
  T& operator[](std::size_t index) const { return items_.get()[index]; }
  explicit operator bool() const { return items_ != nullptr; }

 private:
  struct Free {
    void operator()(T* items) const { std::free(items); }
  };
  std::unique_ptr<T, Free> items_;
};

}  // namespace kassay::emulator
