// `LayerOps` in AVX2.
#ifdef __x86_64__
#include <immintrin.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "learning/layers.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

namespace engine::learning {
namespace {

#include "nets/lanes_avx2.h"
// The rest needs those.
#include "learning/layers_body.h"

}  // namespace

const LayerOps kAvx2LayerOps = kOps;

}  // namespace engine::learning

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
