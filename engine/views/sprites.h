// Paints sprites from the settings' colours and text.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "settings/value.h"

namespace engine {

// Square, in RGBA. A pixel that cannot be seen is all zeros.
using Image = std::vector<uint8_t>;
using Colour = std::array<uint8_t, 4>;

Colour read_colour(const Value& channels);
Image plain_image(Colour colour, int size);
// Draws text, each of whose characters is a key of `palette`, and scales it to `size`.
Image shape_image(const Value& text, const Value& palette, int size);
Image turned_right(const Image& image, int size);

// Draws `image` over RGB pixels.
void blend(const Image& image, uint8_t* picture);

}  // namespace engine
