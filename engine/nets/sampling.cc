#include "nets/sampling.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace engine::nets {
namespace {

using Words = std::array<uint32_t, 2>;

// Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", with 20 rounds.
Words threefry(Words key, Words counter) {
  constexpr int kTurns[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  const uint32_t keys[3] = {key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDAU};
  uint32_t left = counter[0] + key[0];
  uint32_t right = counter[1] + key[1];
#pragma GCC unroll 5
  for (uint32_t group = 1; group <= 5; ++group) {
#pragma GCC unroll 4
    for (const int turn : kTurns[(group - 1) % 2]) {
      left += right;
      right = std::rotl(right, turn) ^ left;
    }
    left += keys[group % 3];
    right += keys[(group + 1) % 3] + group;
  }
  return {left, right};
}

std::array<Words, 2> split(Words key) {
  const Words first = threefry(key, {0, 2});
  const Words second = threefry(key, {1, 3});
  return {{{first[0], second[0]}, {first[1], second[1]}}};
}

// Rounding a double hides the last bit, in which C libraries differ.
float minus_log(float x) { return static_cast<float>(-std::log(static_cast<double>(x))); }

float gumbel(uint32_t bits) {
  const float uniform = std::bit_cast<float>(bits >> 9 | std::bit_cast<uint32_t>(1.0F)) - 1;
  return minus_log(minus_log(std::max(uniform, std::numeric_limits<float>::min())));
}

}  // namespace

void advance_key(uint32_t* key) { std::ranges::copy(split({key[0], key[1]})[0], key); }

int64_t sample(const float* logits, size_t count, uint32_t* key) {
  const auto [next, spent] = split({key[0], key[1]});
  std::ranges::copy(next, key);
  const Words noise_key = split(spent)[1];
  size_t choice = 0;
  float best = -std::numeric_limits<float>::infinity();
  const auto offer = [&](size_t index, uint32_t bits) {
    const float score = gumbel(bits) + logits[index];
    if (score > best || (score == best && index < choice)) {
      best = score;
      choice = index;
    }
  };
  // One block gives the noise of an index in each half. An odd count is padded with a 0.
  const auto half = static_cast<uint32_t>((count + 1) / 2);
  for (uint32_t low = 0, high = half; low < half; ++low, ++high) {
    const Words bits = threefry(noise_key, {low, high < count ? high : 0});
    offer(low, bits[0]);
    if (high < count) offer(high, bits[1]);
  }
  return static_cast<int64_t>(choice);
}

}  // namespace engine::nets
