#include "views/sprites.h"

#include <algorithm>
#include <cstring>

namespace engine {
namespace {

using Line = std::vector<double>;
using Plane = std::vector<Line>;  // One channel.

Line stretched(const Line& line, size_t length) {
  const double step = static_cast<double>(length) / static_cast<double>(line.size());
  Line result;
  double edge = 0;
  for (const double value : line) {
    edge += step;
    result.resize(static_cast<size_t>(edge + 0.5), value);  // NOLINT(bugprone-incorrect-roundings)
  }
  result.resize(length, line.back());
  return result;
}

// A box filter. The sums run in dmlab2d's order, since the results are truncated.
Line shrunk(const Line& line, size_t length) {
  const double step = static_cast<double>(line.size()) / static_cast<double>(length);
  Line result;
  for (double from = 0; result.size() < length; from += step) {
    const double to = from + step;
    const auto first = static_cast<size_t>(from);
    const auto last = static_cast<size_t>(to);
    double sum = (1 - (from - static_cast<double>(first))) * line[first];
    for (size_t i = first + 1; i < last; ++i) sum += line[i];
    sum += (to - static_cast<double>(last)) * line[std::min(last, line.size() - 1)];
    result.push_back(sum / step);
  }
  return result;
}

// Scales each row, and makes it a column.
Plane scaled_across(const Plane& plane, size_t length) {
  Plane result(length);
  for (const Line& row : plane) {
    const Line scaled = row.size() < length ? stretched(row, length) : shrunk(row, length);
    for (size_t i = 0; i < length; ++i) result[i].push_back(scaled[i]);
  }
  return result;
}

// Spaces mean nothing in a sprite's text, and neither do empty lines around it.
std::vector<std::string> rows_of(const std::string& text) {
  std::vector<std::string> rows(1);
  for (size_t i = text.find_first_not_of('\n'); i < text.size(); ++i) {
    if (text[i] == '\n') {
      rows.emplace_back();
    } else if (text[i] != ' ') {
      rows.back() += text[i];
    }
  }
  while (!rows.empty() && rows.back().empty()) rows.pop_back();
  return rows;
}

void clear_unseen(Image& image) {
  for (size_t at = 0; at < image.size(); at += 4) {
    if (image[at + 3] == 0) std::memset(&image[at], 0, 3);
  }
}

}  // namespace

Colour read_colour(const Value& channels) {
  const std::vector<const Value*> values = channels.list();
  if (values.size() != 3 && values.size() != 4) channels.refuse("must have 3 or 4 channels");
  Colour colour{0, 0, 0, 255};
  for (size_t i = 0; i < values.size(); ++i)
    colour[i] = static_cast<uint8_t>(values[i]->integer(0, 255));
  return colour;
}

Image plain_image(Colour colour, int size) {
  Image image;
  for (int i = 0; i < size * size; ++i) image.insert(image.end(), colour.begin(), colour.end());
  clear_unseen(image);
  return image;
}

Image shape_image(const Value& text, const Value& palette, int size) {
  if (size == 1 && palette.find("*") != nullptr)
    return plain_image(read_colour(palette.at("*")), 1);
  const std::vector<std::string> rows = rows_of(text.text());
  if (rows.empty() || palette.entries().empty()) text.refuse("is empty, or its palette is");
  const size_t channels = palette.entries().begin()->second->entries().size();
  for (const auto& entry : palette.entries()) {
    if (entry.second->entries().size() != channels) palette.refuse("mixes RGB with RGBA");
  }
  size_t width = 0;
  for (const std::string& row : rows) width = std::max(width, row.size());
  check_limit(static_cast<long long>(std::max(width, rows.size())), 1024,
              "pixels on a shape's side");

  std::map<char, Colour> colours;
  std::array<Plane, 4> planes;
  planes.fill(Plane(rows.size(), Line(width)));
  for (size_t y = 0; y < rows.size(); ++y) {
    for (size_t x = 0; x < rows[y].size(); ++x) {
      const char symbol = rows[y][x];
      if (symbol >= '0' && symbol <= '9') text.refuse("has a digit, which no palette can hold");
      if (!colours.contains(symbol)) colours[symbol] = read_colour(palette.at({&symbol, 1}));
      for (size_t c = 0; c < channels; ++c) planes[c][y][x] = colours[symbol][c];
    }
  }
  const auto side = static_cast<size_t>(size);
  Image image(4 * side * side, 255);
  for (size_t c = 0; c < channels; ++c) {
    const bool fits = width == side && rows.size() == side;
    const Plane plane = fits ? planes[c] : scaled_across(scaled_across(planes[c], side), side);
    for (size_t i = 0; i < side * side; ++i) {
      image[4 * i + c] = static_cast<uint8_t>(plane[i / side][i % side]);
    }
  }
  clear_unseen(image);
  return image;
}

Image turned_right(const Image& image, int size) {
  const auto side = static_cast<size_t>(size);
  Image turned(image.size());
  for (size_t y = 0; y < side; ++y) {
    for (size_t x = 0; x < side; ++x) {
      std::memcpy(&turned[4 * (x * side + side - 1 - y)], &image[4 * (y * side + x)], 4);
    }
  }
  return turned;
}

void blend(const Image& image, uint8_t* picture) {
  for (size_t at = 0; at < image.size(); at += 4) {
    const unsigned alpha = image[at + 3];
    for (size_t c = 0; c < 3; ++c, ++picture) {
      *picture =
          static_cast<uint8_t>((*picture * (255 - alpha) + image[at + c] * alpha + 127) / 255);
    }
  }
}

}  // namespace engine
