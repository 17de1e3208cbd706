// Finds where in the caller's arrays a batch's outputs go.
#pragma once

#include <deque>

#include "batch/deliveries.h"
#include "bindings/bindings.h"

namespace engine::bindings {

// Keeps arrays alive and in place for one call. The buffer protocol is several times quicker than
// nanobind's conversions, which would be most of a small batch's step.
class HeldArrays {
 public:
  HeldArrays() = default;
  HeldArrays(const HeldArrays&) = delete;
  HeldArrays& operator=(const HeldArrays&) = delete;
  ~HeldArrays();

  // Of a contiguous array with `count` items.
  template <class T>
  T* data(nb::handle array, size_t count) {
    const Py_buffer& view =
        hold(array, PyBUF_C_CONTIGUOUS | (std::is_const_v<T> ? 0 : PyBUF_WRITABLE));
    if (view.itemsize != sizeof(T) || view.len != static_cast<Py_ssize_t>(count * sizeof(T)))
      throw std::invalid_argument("An array has the wrong size for this batch.");
    return static_cast<T*>(view.buf);
  }

  // `outs` is a sequence of dicts, from a key of `places` to an array or to one for each part.
  // Rows may lie any distance apart. Only the first dict's arrays are read soon.
  std::vector<Target> targets(nb::handle outs, nb::handle places, const BatchConfig& config);

 private:
  const Py_buffer& hold(nb::handle array, int flags);
  Target rows_of(nb::handle array, size_t rows, size_t row_bytes);

  std::deque<Py_buffer> views_;
};

}  // namespace engine::bindings
