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

#include "nets/lanes_avx2.h"

constexpr size_t kColumnVectors = 2;

#include "nets/vector_ops_body.h"

}  // namespace

const VectorOps kAvx2Ops{dense, window_sums, lstm, mix};

}  // namespace engine::nets

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
