#include "views/thumbnail.h"

#include <cmath>
#include <stdexcept>

namespace engine {

Thumbnail::Thumbnail(int size, int factor) : side_(factor > 0 ? size / factor : 0) {
  if (side_ < 1 || side_ * factor != size)
    throw std::invalid_argument("A thumbnail's factor must divide the sprites' size.");
}

std::vector<uint8_t> Thumbnail::encode(const std::vector<const Image*>& stack, int size) const {
  const int factor = size / side_;
  if (factor * side_ != size) throw std::runtime_error("The games' sprites differ in size.");
  const std::vector<uint8_t> full = blended(stack, size);
  std::vector<int> sums(cell_bytes());
  for (int at = 0; at < std::ssize(full); ++at) {
    const int row = at / 3 / size / factor;
    const int column = at / 3 % size / factor;
    sums[3 * (row * side_ + column) + at % 3] += full[at];
  }
  std::vector<uint8_t> means;
  means.reserve(sums.size());
  for (const int sum : sums) {
    // As OpenCV's INTER_AREA rounds: a tie goes up when halving, and else to the even number.
    const double mean = static_cast<double>(sum) / (factor * factor);
    means.push_back(static_cast<uint8_t>(factor == 2 ? std::round(mean) : std::nearbyint(mean)));
  }
  return means;
}

}  // namespace engine
