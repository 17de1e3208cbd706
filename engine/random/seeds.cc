#include "random/seeds.h"

#include <array>
#include <bit>
#include <cmath>
#include <string>

namespace engine {
namespace {

// SHA-256's constants (FIPS 180-4) are the fractions of the first primes' roots.
struct HashConstants {
  std::array<uint32_t, 8> start{};
  std::array<uint32_t, 64> rounds{};

  HashConstants() {
    const auto fraction = [](double x) { return static_cast<uint32_t>(std::fmod(x, 1) * 0x1p32); };
    size_t found = 0;
    for (int number = 2; found < rounds.size(); ++number) {
      int divisor = 2;
      while (number % divisor != 0) ++divisor;
      if (divisor < number) continue;
      if (found < start.size()) start[found] = fraction(std::sqrt(number));
      rounds[found++] = fraction(std::cbrt(number));
    }
  }
};

// Returns the first two bytes of the text's SHA-256.
uint32_t hash_prefix(std::string text) {
  using std::rotr;
  static const HashConstants constants;
  const uint64_t length = 8 * text.size();
  text += '\x80';
  text.append((120 - text.size() % 64) % 64, '\0');
  for (int shift = 56; shift >= 0; shift -= 8) text += static_cast<char>(length >> shift);

  std::array<uint32_t, 8> hash = constants.start;
  for (size_t block = 0; block < text.size(); block += 64) {
    std::array<uint32_t, 64> w{};
    for (size_t i = 0; i < 64; ++i)
      w[i / 4] = w[i / 4] << 8 | static_cast<uint8_t>(text[block + i]);
    for (size_t i = 16; i < 64; ++i) {
      w[i] = w[i - 16] + (rotr(w[i - 15], 7) ^ rotr(w[i - 15], 18) ^ (w[i - 15] >> 3)) + w[i - 7] +
             (rotr(w[i - 2], 17) ^ rotr(w[i - 2], 19) ^ (w[i - 2] >> 10));
    }
    std::array<uint32_t, 8> v = hash;
    for (size_t i = 0; i < 64; ++i) {
      const auto [a, b, c, d, e, f, g, h] = v;
      const uint32_t t1 = h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) +
                          constants.rounds[i] + w[i];
      const uint32_t t2 = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      v = {t1 + t2, a, b, c, d + t1, e, f, g};
    }
    for (size_t i = 0; i < 8; ++i) hash[i] += v[i];
  }
  return hash[0] >> 16;
}

}  // namespace

uint32_t episode_seed(std::string_view stream, int64_t index) {
  uint32_t left = static_cast<uint32_t>(index) >> 16;
  uint32_t right = static_cast<uint32_t>(index) & 0xFFFF;
  for (int turn = 0; turn < 4; ++turn) {
    left ^=
        hash_prefix(std::string(stream) + "/" + std::to_string(turn) + "/" + std::to_string(right));
    exchange(left, right);
  }
  return left << 16 | right;
}

}  // namespace engine
