// `VectorOps` in AVX2.
#ifdef __x86_64__
#include <immintrin.h>

#include <algorithm>
#include <cstring>

#include "nets/vector_ops.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

namespace engine::nets {
namespace {

using Floats = float __attribute__((vector_size(32)));
using Ints = uint32_t __attribute__((vector_size(32)));
constexpr size_t kColumnVectors = 2;

inline Floats splat(float x) { return _mm256_set1_ps(x); }
inline Floats fused(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

#include "nets/vector_ops_body.h"

}  // namespace

const VectorOps kAvx2Ops{dense, window_sums, lstm, mix};

}  // namespace engine::nets

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
