// `VectorOps` in AVX-512.
#ifdef __x86_64__
#include <immintrin.h>

#include <algorithm>
#include <cstring>

#include "nets/vector_ops.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq,fma")
#endif

namespace engine::nets {
namespace {

using Floats = float __attribute__((vector_size(64)));
using Ints = uint32_t __attribute__((vector_size(64)));
constexpr size_t kColumnVectors = 4;

inline Floats splat(float x) { return _mm512_set1_ps(x); }
inline Floats fused(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

#include "nets/vector_ops_body.h"

}  // namespace

const VectorOps kAvx512Ops{dense, window_sums, lstm, mix};

}  // namespace engine::nets

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
