#include "views/atlas.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>

namespace engine {

Atlas::Atlas(std::vector<Image> sprites, int depth, bool substitutes)
    : sprites_(std::move(sprites)), depth_(depth), substitutes_(substitutes) {
  if (sprites_.empty() || depth < 1) throw std::invalid_argument("An atlas cannot be empty.");
}

std::vector<uint8_t> Atlas::encode(const std::vector<const Image*>& stack, int /*size*/) const {
  std::vector<int> found;
  found.reserve(depth_);
  for (const Image* image : stack) found.push_back(id_of(*image));
  drop_hidden(found);
  merge_lookalikes(found);
  if (std::ssize(found) > depth_) {
    throw std::runtime_error(
        "A cell shows " + std::to_string(found.size()) +
        " sprites, more than its layers allow. Use observations=\"rgb\" for this level.");
  }
  std::vector<uint8_t> bytes;
  for (const int id : found) {
    for (int byte = 0; byte < id_bytes(); ++byte)
      bytes.push_back(static_cast<uint8_t>(id >> 8 * byte));
  }
  bytes.resize(cell_bytes());
  return bytes;
}

int Atlas::id_of(const Image& image) const {
  const auto same = std::find(sprites_.begin(), sprites_.end(), image);
  if (same != sprites_.end()) return static_cast<int>(same - sprites_.begin());
  if (!substitutes_ || image.size() != sprites_[0].size()) {
    throw std::runtime_error(
        "The level shows a sprite that it did not have when its tiles were listed, so tile ids "
        "would change meaning. Use observations=\"rgb\" for this level.");
  }
  std::vector<int64_t> distances;
  for (const Image& known : sprites_) {
    int64_t& sum = distances.emplace_back();
    for (size_t i = 0; i < image.size(); ++i)
      sum += int64_t{known[i] - image[i]} * (known[i] - image[i]);
  }
  return static_cast<int>(std::min_element(distances.begin(), distances.end()) - distances.begin());
}

std::vector<uint8_t> Atlas::picture_of(const std::vector<int>& stack) const {
  std::vector<uint8_t> picture(sprites_[0].size() / 4 * 3);
  for (const int id : stack) blend(sprites_[id], picture.data());
  return picture;
}

// Drops each sprite without which the cell would look the same.
void Atlas::drop_hidden(std::vector<int>& stack) const {
  const std::vector<uint8_t> whole = picture_of(stack);
  for (auto place = std::ssize(stack) - 1; place >= 0; --place) {
    std::vector<int> fewer = stack;
    fewer.erase(fewer.begin() + place);
    if (picture_of(fewer) == whole) stack = fewer;
  }
}

// Sprites that differ only where they are covered get the lowest of their ids.
void Atlas::merge_lookalikes(std::vector<int>& stack) const {
  std::vector<size_t> exposed;
  for (size_t at = 0; at < sprites_[0].size(); at += 4) exposed.push_back(at);
  for (auto id = stack.rbegin(); id != stack.rend(); ++id) {
    const auto looks_alike = [&](const Image& other) {
      return std::all_of(exposed.begin(), exposed.end(), [&](size_t at) {
        return std::memcmp(&other[at], &sprites_[*id][at], 4) == 0;
      });
    };
    *id = static_cast<int>(std::find_if(sprites_.begin(), sprites_.end(), looks_alike) -
                           sprites_.begin());
    std::erase_if(exposed, [&](size_t at) { return sprites_[*id][at + 3] == 255; });
  }
}

}  // namespace engine
