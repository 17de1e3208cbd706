// Lays finished tiles out as a picture or a list. Sources must have kSlack readable bytes before
// and after them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace engine {

constexpr size_t kSlack = 32;

// Each cell's RGB tile is at `tiles + offsets[cell]`.
void copy_pixels(const uint8_t* tiles, const uint32_t* offsets, int rows, int columns, int size,
                 uint8_t* out);

// Each cell's ids are `width` bytes at `ids + offsets[cell]`.
void copy_ids(const uint8_t* ids, const uint32_t* offsets, size_t cells, size_t width,
              uint8_t* out);

// Copies past the caches, where the processor can. That saves reading what is overwritten, and
// keeps the worlds in the cache. Call `finish_streaming` before another thread may read it.
void stream(const uint8_t* from, size_t bytes, uint8_t* out);
void finish_streaming();

// Whether `stream_pixels` can write to a place, and to all that lie whole pictures after it.
bool can_stream_pixels(int size, const uint8_t* out);
// As `copy_pixels` and then `stream`, in one pass. `lines` has room for 8 offsets a column.
void stream_pixels(const uint8_t* tiles, const uint32_t* offsets, int rows, int columns,
                   uint32_t* lines, std::span<uint8_t* const> outs);

}  // namespace engine
