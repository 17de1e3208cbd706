#include "random/generator.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <array>
#include <utility>

#include "vectors.h"

namespace engine {
namespace {

using FourWords = uint64_t __attribute__((vector_size(32)));

WIDE_VECTORS void make_wide_block(Generator& generator) { generator.make_block<FourWords>(); }

#ifdef __x86_64__

constexpr int kHalfRow = ByteRow::kSize / 2;
constexpr uint8_t kNoByte = 0x80;  // In a byte shuffle, this gives zero.

// Byte shuffles that swap two places of a row. A shuffle stays within each half of a vector.
struct Swaps {
  alignas(32) uint8_t low[kHalfRow][kHalfRow][kHalfRow];
  // If the first place is in the upper half: the bytes that stay in their half, then the others.
  alignas(32) uint8_t high[kHalfRow][ByteRow::kSize][2][ByteRow::kSize];
};

constexpr Swaps kSwaps = [] {
  Swaps swaps{};
  for (int top = 0; top < ByteRow::kSize; ++top) {
    for (int pick = 0; pick <= top; ++pick) {
      for (int to = 0; to < ByteRow::kSize; ++to) {
        const int from = to == top || to == pick ? top + pick - to : to;
        const int crosses = from / kHalfRow == to / kHalfRow ? 0 : 1;
        if (top >= kHalfRow) {
          swaps.high[top - kHalfRow][pick][crosses][to] = from % kHalfRow;
          swaps.high[top - kHalfRow][pick][1 - crosses][to] = kNoByte;
        } else if (to < kHalfRow) {
          swaps.low[top][pick][to] = from;
        }
      }
    }
  }
  return swaps;
}();

template <class Vector>
WIDE_VECTORS Vector load(const void* from) {
  Vector vector;
  memcpy(&vector, from, sizeof(vector));
  return vector;
}

// Shuffles rows in registers, for as long as `words` last, and returns how many. It draws from the
// words' upper halves, and stops at a row where a lower half could change or reject a draw.
template <int kSize>
WIDE_VECTORS int shuffle_sure_rows(Span<ByteRow> rows, Span<const uint64_t> words) {
  constexpr int kDraws = kSize - 1;
  constexpr int kRead = (kDraws + 3) / 4 * 4;
  const __m256i margin = _mm256_set1_epi32(ByteRow::kSize);
  int done = 0;
  for (; done < rows.size && done * kDraws + kRead <= words.size; ++done) {
    uint32_t scaled[kRead][2];  // Each draw's fraction, and its value.
    __m256i nearest = _mm256_set1_epi32(-1);
#pragma GCC unroll 8
    for (int i = 0; i < kRead; i += 4) {
      const auto range = [i](int lane) { return larger(kSize - i - lane, 1); };
      const __m256i product =
          _mm256_mul_epu32(_mm256_srli_epi64(load<__m256i>(&words[done * kDraws + i]), 32),
                           _mm256_setr_epi64x(range(0), range(1), range(2), range(3)));
      nearest = _mm256_min_epu32(nearest, _mm256_add_epi32(product, margin));
      memcpy(scaled[i], &product, sizeof(product));
    }
    const __m256i close = _mm256_cmpeq_epi32(_mm256_min_epu32(nearest, margin), nearest);
    constexpr int kFractions = 0x0F0F0F0F;
    if ((_mm256_movemask_epi8(close) & kFractions) != 0) break;

    auto row = load<__m256i>(&rows[done]);
#pragma GCC unroll 16
    for (int top = kDraws; top >= kHalfRow; --top) {
      const auto& swap = kSwaps.high[top - kHalfRow][scaled[kDraws - top][1]];
      const __m256i turned = _mm256_permute2x128_si256(row, row, 1);
      row = _mm256_shuffle_epi8(row, load<__m256i>(swap[0])) |
            _mm256_shuffle_epi8(turned, load<__m256i>(swap[1]));
    }
    memcpy(&rows[done], &row, sizeof(row));
    __m128i low = _mm256_castsi256_si128(row);
#pragma GCC unroll 16
    for (int top = smaller(kDraws, kHalfRow - 1); top > 0; --top) {
      low = _mm_shuffle_epi8(low, load<__m128i>(kSwaps.low[top][scaled[kDraws - top][1]]));
    }
    memcpy(&rows[done], &low, sizeof(low));
  }
  return done;
}

// By the number of draws in a row, less one.
constexpr auto kRowShufflers = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array{&shuffle_sure_rows<kIndex + 2>...};
}(std::make_integer_sequence<int, ByteRow::kSize - 1>());

#endif

}  // namespace

bool Generator::shuffle_wide_rows([[maybe_unused]] Span<ByteRow> rows, [[maybe_unused]] int size) {
#ifdef __x86_64__
  if (size < 2 || !has_wide_vectors()) return false;
  for (int next = 0; next < rows.size;) {
    if (const int left = kWords - used_; left < kSpare) {
      memcpy(block_, block_ + kWords, kSpare * sizeof(uint64_t));
      refill();
      used_ = -left;
    }
    const int done = kRowShufflers[size - 2]({rows.data + next, rows.size - next},
                                             {block_ + kSpare + used_, kWords - used_});
    used_ += done * (size - 1);
    next += done;
    if (done == 0) shuffle_from_back(Span<uint8_t>{rows[next++].bytes, size});
  }
  return true;
#else
  return false;
#endif
}

void Generator::refill_on_host() {
  if (has_wide_vectors()) {
    make_wide_block(*this);
  } else {
    make_block<uint64_t>();
  }
}

}  // namespace engine
