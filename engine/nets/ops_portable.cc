// `VectorOps` for any processor. Every 64-bit Arm has NEON; an x86 without FMA takes long.
#ifdef __aarch64__
#include <arm_neon.h>
#endif

#include <algorithm>
#include <cmath>
#include <cstring>

#include "nets/vector_ops.h"

namespace engine::nets {
namespace {

using Floats = float __attribute__((vector_size(16)));
using Ints = uint32_t __attribute__((vector_size(16)));
constexpr size_t kColumnVectors = 4;

inline Floats splat(float x) { return Floats{x, x, x, x}; }

inline Floats fused(Floats a, Floats b, Floats c) {
#ifdef __aarch64__
  return vfmaq_f32(c, a, b);
#else
  for (int lane = 0; lane < 4; ++lane) c[lane] = std::fma(a[lane], b[lane], c[lane]);
  return c;
#endif
}

#include "nets/vector_ops_body.h"

}  // namespace

const VectorOps kPortableOps{dense, window_sums, lstm, mix};

}  // namespace engine::nets
