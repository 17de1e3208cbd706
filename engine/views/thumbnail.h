// Cells with fewer pixels: each is the mean of a square of the full ones.
#pragma once

#include "views/cell_form.h"

namespace engine {

class Thumbnail : public CellForm {
 public:
  // `factor` must divide the sprites' `size`.
  Thumbnail(int size, int factor);

  size_t cell_bytes() const override { return 3 * static_cast<size_t>(side_) * side_; }
  int side() const override { return side_; }
  std::vector<uint8_t> encode(const std::vector<const Image*>& stack, int size) const override;

 private:
  int side_;
};

}  // namespace engine
