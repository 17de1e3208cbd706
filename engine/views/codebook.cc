#include "views/codebook.h"

#include <cstring>

namespace engine {

std::vector<uint8_t> Codebook::encode(const std::vector<const Image*>& stack, int size) const {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] =
      numbers_.emplace(blended(stack, size), static_cast<int32_t>(pictures_.size()));
  if (is_new) pictures_.push_back(&entry->first);
  std::vector<uint8_t> bytes(sizeof(int32_t));
  std::memcpy(bytes.data(), &entry->second, bytes.size());
  return bytes;
}

std::vector<uint8_t> Codebook::pictures(size_t first) const {
  const std::scoped_lock lock(mutex_);
  std::vector<uint8_t> pixels;
  for (size_t number = first; number < pictures_.size(); ++number)
    pixels.insert(pixels.end(), pictures_[number]->begin(), pictures_[number]->end());
  return pixels;
}

}  // namespace engine
