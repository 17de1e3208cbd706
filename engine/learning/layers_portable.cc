// `LayerOps` for any processor.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "learning/layers.h"

namespace engine::learning {
namespace {

using Floats = float __attribute__((vector_size(16)));
using Ints = uint32_t __attribute__((vector_size(16)));

inline Floats splat(float x) { return Floats{x, x, x, x}; }
// It rounds twice. Training need not give the same bits on all processors, and some lack FMA.
inline Floats fused(Floats a, Floats b, Floats c) { return a * b + c; }

#include "learning/layers_body.h"

}  // namespace

const LayerOps kPortableLayerOps = kOps;

}  // namespace engine::learning
