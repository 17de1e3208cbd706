// The 64-bit Mersenne Twister (Nishimura 2000), and the draws that dmlab2d's Linux wheel makes
// from it. Standard libraries differ in how they turn bits into values, so that is fixed here.
#pragma once

#include <cstring>

#include "portable.h"

namespace engine {

struct ByteRow {
  static constexpr int kSize = 32;
  uint8_t bytes[kSize];
};

class Generator {
 public:
  static constexpr int kWords = 312;

  RULE void seed(uint64_t value) {
    for (int i = 0; i < kWords; ++i) {
      state_[i] = value;
      value = 6364136223846793005ULL * (value ^ (value >> 62)) + static_cast<uint64_t>(i + 1);
    }
    used_ = kWords;
    blocks_ = 0;
  }

  RULE uint64_t bits() {
    if (used_ == kWords) [[unlikely]] {
      refill();
    }
    return block_[kSpare + used_++];
  }

  // How many words have been drawn since seeding.
  RULE int64_t position() const { return (blocks_ - 1) * kWords + used_; }

  // A real number in [0, 1).
  RULE double uniform() { return fraction(bits()); }

  // The real number that a word stands for.
  RULE static double fraction(uint64_t word) {
    // Both halves convert exactly, so the sum is the word rounded once, without a branch.
    const double value = static_cast<double>(static_cast<uint32_t>(word >> 32)) * 0x1p-32 +
                         static_cast<double>(static_cast<uint32_t>(word)) * 0x1p-64;
    return smaller(value, 1 - 0x1p-53);
  }

  RULE bool chance(double probability) { return uniform() < probability; }

  // An integer in [0, count).
  RULE int below(int count) { return scale(unbiased(count), count); }

  template <class T>
  RULE const T& choice(Span<const T> options) {
    return options[below(options.size)];
  }

  // Fisher-Yates from the front, with two positions cut from each word.
  template <class T>
  RULE void shuffle(Span<T> items) {
    int next = 1;
    if (items.size > 0 && items.size % 2 == 0) exchange(items[next++], items[below(2)]);
    for (; next < items.size; next += 2) {
      const uint64_t first_range = next + 1;
      const uint64_t second_range = next + 2;
      const uint64_t word = unbiased(first_range * second_range);
      exchange(items[next], items[scale(word, first_range)]);
      exchange(items[next + 1], items[scale(word * first_range, second_range)]);
    }
  }

  // Fisher-Yates with a word for each position, from the last to the second: a tensor's shuffle.
  template <class T>
  RULE void shuffle_from_back(Span<T> items) {
    for (int i = items.size - 1; i > 0; --i) exchange(items[i], items[below(i + 1)]);
  }

  // The same from the first position on: a Lua table's shuffle.
  template <class T>
  RULE void shuffle_from_front(Span<T> items) {
    for (int i = 0; i + 1 < items.size; ++i) exchange(items[i], items[i + below(items.size - i)]);
  }

  // Shuffles from the back the first `size` bytes of each row, in turn.
  RULE void shuffle_rows(Span<ByteRow> rows, int size) {
#ifndef __CUDA_ARCH__
    if (shuffle_wide_rows(rows, size)) return;
#endif
    for (ByteRow& row : rows) shuffle_from_back(Span<uint8_t>{row.bytes, size});
  }

  // Brings `count` random items to the front, and returns them.
  template <class T>
  RULE Span<T> sample(Span<T> items, int count) {
    if (count <= 0) return {items.data, 0};
    if (count >= items.size) {
      shuffle(items);
      return items;
    }
    for (int i = 0; i < count; ++i) exchange(items[i], items[i + below(items.size - i)]);
    return {items.data, count};
  }

  // Makes the next block, `Lanes` words at a time: uint64_t, or a vector of them.
  template <class Lanes>
  [[gnu::always_inline]] RULE void make_block() {
    constexpr int kLanes = sizeof(Lanes) / 8;
    constexpr int kHalf = kWords / 2;
    for (int i = 0; i < kHalf; i += kLanes) twist<Lanes>(i, i + kHalf);
    state_[kWords] = state_[0];
    for (int i = kHalf; i < kWords; i += kLanes) twist<Lanes>(i, i - kHalf);
    used_ = 0;
    ++blocks_;
  }

 private:
  template <class Lanes>
  [[gnu::always_inline]] RULE void twist(int at, int far) {
    constexpr uint64_t kLow = 0x7FFFFFFF;
    Lanes own;
    Lanes following;
    Lanes word;
    memcpy(&own, &state_[at], sizeof(Lanes));
    memcpy(&following, &state_[at + 1], sizeof(Lanes));
    memcpy(&word, &state_[far], sizeof(Lanes));
    const Lanes joined = (own & ~kLow) | (following & kLow);
    word ^= (joined >> 1) ^ (-(joined & 1) & 0xB5026F5AA96619E9ULL);
    memcpy(&state_[at], &word, sizeof(Lanes));
    word ^= (word >> 29) & 0x5555555555555555ULL;
    word ^= (word << 17) & 0x71D67FFFEDA60000ULL;
    word ^= (word << 37) & 0xFFF7EEE000000000ULL;
    word ^= word >> 43;
    memcpy(&block_[kSpare + at], &word, sizeof(Lanes));
  }

  void refill_on_host();
  bool shuffle_wide_rows(Span<ByteRow> rows, int size);  // False if this processor cannot.

  RULE void refill() {
#ifdef __CUDA_ARCH__
    make_block<uint64_t>();
#else
    refill_on_host();
#endif
  }

  RULE static int scale(uint64_t word, uint64_t range) {
    return static_cast<int>((static_cast<__uint128_t>(word) * range) >> 64);
  }

  // Returns a word that scales to `range` without bias (Lemire 2019).
  RULE uint64_t unbiased(uint64_t range) {
    uint64_t word = bits();
    if (word * range < range) [[unlikely]] {
      while (word * range < -range % range) word = bits();
    }
    return word;
  }

  // Room before the block for the last words of the one before, so that a row's are adjacent.
  static constexpr int kSpare = ByteRow::kSize;

  int used_;  // Negative while such words are left.
  int64_t blocks_;
  uint64_t block_[kSpare + kWords];
  uint64_t state_[kWords + 1];  // The last repeats the first, so that no lane wraps around.
};

}  // namespace engine
