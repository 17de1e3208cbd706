// The operations that are compiled once for each set of vector instructions. All give the same
// bits.
#pragma once

#include "nets/matrix.h"

namespace engine::nets {

struct VectorOps {
  static constexpr size_t kBlockRows =
      6;  // `dense` takes this many rows through the weights at once.
  static constexpr size_t kMostRows = 16 * kBlockRows;

  // `used` has room for `layer.inputs + 1` numbers for each block of rows.
  void (*dense)(const Dense& layer, Input x, Output out, uint32_t* used);
  // `taps` has room for an address for each cell of a view.
  void (*window_sums)(const Windows& windows, Matrix<const int32_t> codes, Output out,
                      const float** taps);
  void (*lstm)(Input gates, Output cell, Output hidden);
  void (*mix)(Input values, Input scores, Output out);
};

extern const VectorOps kPortableOps;
#ifdef __x86_64__
extern const VectorOps kAvx2Ops;
extern const VectorOps kAvx512Ops;
#endif

}  // namespace engine::nets
