// Draws actions as JAX's `random.categorical` does on its original Threefry-2x32.
#pragma once

#include <cstddef>
#include <cstdint>

namespace engine::nets {

// Makes `key` the first of the two that it splits into.
void advance_key(uint32_t* key);

// Returns the index of the largest logit plus Gumbel noise, and advances the key.
int64_t sample(const float* logits, size_t count, uint32_t* key);

}  // namespace engine::nets
