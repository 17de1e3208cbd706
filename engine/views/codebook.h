// Numbers the distinct pictures of cells, in the order in which they first show. Whoever has the
// numbers and the pictures can draw a view with one gather, on any device.
#pragma once

#include <map>
#include <mutex>

#include "views/cell_form.h"

namespace engine {

class Codebook : public CellForm {
 public:
  // Number 0 is black, as is all of a row that has no episode.
  explicit Codebook(int size) { Codebook::encode({}, size); }

  size_t cell_bytes() const override { return sizeof(int32_t); }
  std::vector<uint8_t> encode(const std::vector<const Image*>& stack, int size) const override;

  // Returns the pixels of the pictures from number `first` on.
  std::vector<uint8_t> pictures(size_t first) const;

 private:
  mutable std::mutex mutex_;
  mutable std::map<std::vector<uint8_t>, int32_t> numbers_;
  mutable std::vector<const std::vector<uint8_t>*> pictures_;
};

}  // namespace engine
