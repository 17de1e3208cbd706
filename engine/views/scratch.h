// Working memory that one thread writes all the time.
#pragma once

#include <vector>

namespace engine {

// Its margins keep other threads' data out of its cache lines, which would slow both.
template <class T>
class Scratch {
 public:
  T* with_room(size_t count) {
    if (items_.size() < count + 2 * kMargin) items_.resize(count + 2 * kMargin);
    return data();
  }

  T* data() { return items_.data() + kMargin; }

 private:
  static constexpr size_t kMargin = 128 / sizeof(T);
  std::vector<T> items_;
};

}  // namespace engine
