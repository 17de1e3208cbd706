// What is written for a cell, where it is not its full pixels.
#pragma once

#include <vector>

#include "views/sprites.h"

namespace engine {

// Threads share one, so its methods must be safe to call from several.
class CellForm {
 public:
  CellForm() = default;
  CellForm(const CellForm&) = delete;
  CellForm& operator=(const CellForm&) = delete;
  virtual ~CellForm() = default;

  virtual size_t cell_bytes() const = 0;
  // Above 1, the bytes are a square of pixels with this side, and cells are laid out as a picture.
  virtual int side() const { return 1; }
  // `stack` has the visible sprites, from the bottom up, which are `size` pixels wide.
  virtual std::vector<uint8_t> encode(const std::vector<const Image*>& stack, int size) const = 0;
};

// Returns the RGB pixels of such a stack.
inline std::vector<uint8_t> blended(const std::vector<const Image*>& stack, int size) {
  std::vector<uint8_t> pixels(3 * static_cast<size_t>(size) * size);
  for (const Image* image : stack) blend(*image, pixels.data());
  return pixels;
}

}  // namespace engine
