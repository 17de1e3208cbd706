// NumPy's arrays, as the networks' kernels take them.
#pragma once

#include "bindings/bindings.h"
#include "nets/matrix.h"

namespace engine::bindings {

template <class Value, size_t kAxes>
using Array = nb::ndarray<Value, nb::ndim<kAxes>, nb::c_contig, nb::device::cpu>;

// Its rows may lie any distance apart.
template <class Value>
using Rows = nb::ndarray<Value, nb::ndim<2>, nb::device::cpu>;

template <class Value>
nets::Matrix<Value> matrix(const Rows<Value>& array) {
  if (array.shape(1) > 1 && array.shape(0) > 0 && array.stride(1) != 1)
    throw std::invalid_argument("The numbers of a row must lie side by side.");
  return {array.data(), array.shape(0), array.shape(1), array.stride(0)};
}

}  // namespace engine::bindings
