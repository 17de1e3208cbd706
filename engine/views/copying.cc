#include "views/copying.h"

#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "vectors.h"

namespace engine {
namespace {

// A copy of a whole vector may run past its own bytes, since the next copy writes over the excess.
template <class Vector>
[[gnu::always_inline]] inline void copy_over(const uint8_t* from, uint8_t* to) {
  Vector moved;
  std::memcpy(&moved, from, sizeof(Vector));
  std::memcpy(to, &moved, sizeof(Vector));
}

using Narrow = uint8_t __attribute__((vector_size(16)));
using Wide = uint8_t __attribute__((vector_size(32)));

// Writes in the order of memory, which is what the prefetcher wants.
template <class Vector, size_t kFixedSize>
[[gnu::always_inline]] inline void copy_lines(const uint8_t* tiles, const uint32_t* offsets,
                                              size_t rows, size_t columns, size_t size,
                                              uint8_t* out) {
  if (kFixedSize != 0) size = kFixedSize;
  const size_t width = 3 * size;
  const uint8_t* const end = out + rows * size * columns * width;
  for (size_t row = 0; row < rows; ++row, offsets += columns) {
    for (const uint8_t* line = tiles; line < tiles + size * width; line += width) {
      if (static_cast<size_t>(end - out) < columns * width + sizeof(Vector)) {
        for (size_t i = 0; i < columns; ++i, out += width)
          std::memcpy(out, line + offsets[i], width);
        continue;
      }
      for (size_t i = 0; i < columns; ++i, out += width) {
        const uint8_t* from = line + offsets[i];
        for (size_t at = 0; at < width; at += sizeof(Vector))
          copy_over<Vector>(from + at, out + at);
      }
    }
  }
}

WIDE_VECTORS void copy_wide(const uint8_t* tiles, const uint32_t* offsets, size_t rows,
                            size_t columns, size_t size, uint8_t* out) {
  if (size == 8) return copy_lines<Wide, 8>(tiles, offsets, rows, columns, size, out);
  copy_lines<Wide, 0>(tiles, offsets, rows, columns, size, out);
}

}  // namespace

void copy_pixels(const uint8_t* tiles, const uint32_t* offsets, int rows, int columns, int size,
                 uint8_t* out) {
  if (has_wide_vectors()) return copy_wide(tiles, offsets, rows, columns, size, out);
  copy_lines<uint64_t, 0>(tiles, offsets, rows, columns, size, out);
}

void copy_ids(const uint8_t* ids, const uint32_t* offsets, size_t cells, size_t width,
              uint8_t* out) {
  size_t cell = 0;
  if (width <= sizeof(Narrow)) {
    const size_t spare = (sizeof(Narrow) - 1) / width;
    for (; cell + spare < cells; ++cell, out += width) copy_over<Narrow>(ids + offsets[cell], out);
  }
  for (; cell < cells; ++cell, out += width) std::memcpy(out, ids + offsets[cell], width);
}

#ifdef __x86_64__

// NOLINTBEGIN(portability-simd-intrinsics)
void stream(const uint8_t* from, size_t bytes, uint8_t* out) {
  // Only whole lines of the cache gain by it.
  constexpr size_t kLine = 64;
  size_t at = 0;
  if (bytes >= 4 * kLine) {
    at = -reinterpret_cast<uintptr_t>(out) % kLine;
    std::memcpy(out, from, at);
    for (const size_t end = bytes - (bytes - at) % kLine; at < end; at += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(out + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
    }
  }
  std::memcpy(out + at, from + at, bytes - at);
}

void finish_streaming() { _mm_sfence(); }

bool can_stream_pixels(int size, const uint8_t* out) {
  return size == 8 && reinterpret_cast<uintptr_t>(out) % 64 == 0 && has_wide_vectors();
}

namespace {

[[gnu::always_inline]] WIDE_VECTORS inline __m256i load(const uint8_t* from) {
  return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
}

}  // namespace

// A picture is a run of its tiles' lines, of 24 bytes. Eight of them fill three lines of the cache.
WIDE_VECTORS void stream_pixels(const uint8_t* tiles, const uint32_t* offsets, int rows,
                                int columns, uint32_t* lines, std::span<uint8_t* const> outs) {
  size_t at = 0;
  for (int row = 0; row < rows; ++row, offsets += columns) {
    for (int line = 0; line < 8; ++line) {
      for (int column = 0; column < columns; ++column)
        lines[line * columns + column] = offsets[column] + 24 * line;
    }
    for (const uint32_t* next = lines; next < lines + ptrdiff_t{8} * columns;
         next += 8, at += 192) {
      __m256i parts[6];
#pragma GCC unroll 2
      for (ptrdiff_t half = 0; half < 2; ++half) {
        const uint32_t* const four = next + 4 * half;
        parts[3 * half] =
            _mm256_blend_epi32(load(tiles + four[0]), load(tiles + four[1] - 24), 0xC0);
        parts[3 * half + 1] =
            _mm256_blend_epi32(load(tiles + four[1] + 8), load(tiles + four[2] - 16), 0xF0);
        parts[3 * half + 2] =
            _mm256_blend_epi32(load(tiles + four[2] + 16), load(tiles + four[3] - 8), 0xFC);
      }
      for (uint8_t* const out : outs) {
#pragma GCC unroll 6
        for (int part = 0; part < 6; ++part)
          _mm256_stream_si256(reinterpret_cast<__m256i*>(out + at) + part, parts[part]);
      }
    }
  }
}
// NOLINTEND(portability-simd-intrinsics)

#else

void stream(const uint8_t* from, size_t bytes, uint8_t* out) { std::memcpy(out, from, bytes); }
void finish_streaming() {}
bool can_stream_pixels(int /*size*/, const uint8_t* /*out*/) { return false; }
void stream_pixels(const uint8_t* /*tiles*/, const uint32_t* /*offsets*/, int /*rows*/,
                   int /*columns*/, uint32_t* /*lines*/, std::span<uint8_t* const> /*outs*/) {}

#endif

}  // namespace engine
