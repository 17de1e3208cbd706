// Tile ids: what a stack of sprites is called, in a way that says no more than its pixels do.
#pragma once

#include <vector>

#include "views/cell_form.h"

namespace engine {

class Atlas : public CellForm {
 public:
  // Id 0 is transparent. With `substitutes`, a sprite that it lacks becomes the most similar one.
  Atlas(std::vector<Image> sprites, int depth, bool substitutes);

  int depth() const { return depth_; }
  int id_bytes() const { return sprites_.size() <= 256 ? 1 : 2; }

  size_t cell_bytes() const override { return static_cast<size_t>(depth_) * id_bytes(); }
  // Gives a cell's ids, from the bottom up, padded with zeros.
  std::vector<uint8_t> encode(const std::vector<const Image*>& stack, int size) const override;

 private:
  int id_of(const Image& image) const;
  std::vector<uint8_t> picture_of(const std::vector<int>& stack) const;
  void drop_hidden(std::vector<int>& stack) const;
  void merge_lookalikes(std::vector<int>& stack) const;

  std::vector<Image> sprites_;
  int depth_;
  bool substitutes_;
};

}  // namespace engine
