// From the user's seed to an episode's generator.
#pragma once

#include <string_view>

#include "random/generator.h"

namespace engine {

// The seed of episode `index` in the stream whose seed is written, in decimal, as `stream`.
// It equals `Episode.seed` in protocol.py.
uint32_t episode_seed(std::string_view stream, int64_t index);

// Seeds `random` for play, as stock does once the map has been drawn from `seed`.
RULE inline void seed_for_play(Generator& random, uint32_t seed) {
  // NumPy's RandomState(seed).randint(0, 2**31): 31 bits of the 32-bit twister's first word.
  uint32_t word = seed;
  uint32_t second = 0;
  for (uint32_t i = 1; i <= 397; ++i) {
    word = 1812433253U * (word ^ (word >> 30)) + i;
    if (i == 1) second = word;
  }
  const uint32_t joined = (seed & 0x80000000U) | (second & 0x7FFFFFFFU);
  word ^= (joined >> 1) ^ (-(joined & 1) & 0x9908B0DFU);
  word ^= word >> 11;
  word ^= (word << 7) & 0x9D2C5680U;
  word ^= (word << 15) & 0xEFC60000U;
  word ^= word >> 18;

  random.seed(word & 0x7FFFFFFFU);
  random.seed(1 + static_cast<uint64_t>(random.below(0x7FFFFFFF)));
}

}  // namespace engine
