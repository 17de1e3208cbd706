// Components that only paint sprites.
#pragma once

#include "grid/world.h"
#include "settings/setup.h"

namespace engine {

// The arguments under which a component lists its sprites.
struct SpriteKeys {
  const char* names;
  const char* colours;
  const char* shapes;
  const char* palettes;
  const char* upright;
};

inline void paint_listed_sprites(Setup& setup, const SpriteKeys& keys) {
  const int mode = setup.one_of("renderMode", {"colored_square", "ascii_shape", "invisible"});
  const Value& colours = setup.table(keys.colours);
  const Value& shapes = setup.table(keys.shapes);
  const Value& palettes = setup.table(keys.palettes);
  const Value& upright = setup.table(keys.upright);
  for (int number = 0; const std::string& name : setup.table(keys.names).texts()) {
    const std::string key = std::to_string(++number);
    if (mode == 0) setup.paint_colour(name, read_colour(colours.at(key)));
    if (mode != 1) continue;
    // To the Lua, entries past the end of a list that is too short are true.
    const Value* flag = upright.find(key);
    const bool turns = flag == nullptr ? upright.entries().empty() : flag->is_false();
    const Value& shape = shapes.at(key);
    if (!shape.is_table()) {
      setup.paint_shape(name, shape, palettes.at(key), turns);
      continue;
    }
    const std::vector<const Value*> sides = shape.list();
    if (sides.size() != 4 || turns) shape.refuse("must be one shape, or four that do not turn");
    for (int facing = 0; facing < 4; ++facing)
      setup.paint_side(name, facing, *sides[facing], palettes.at(key));
  }
}

struct Appearance : Component {
  static constexpr const char* kName = "Appearance";

  explicit Appearance(Setup& setup) {
    paint_listed_sprites(
        setup, {"spriteNames", "spriteRGBColors", "spriteShapes", "palettes", "noRotates"});
  }
};

// Sprites that no state shows, for the views' sprite maps.
struct AdditionalSprites : Component {
  static constexpr const char* kName = "AdditionalSprites";

  explicit AdditionalSprites(Setup& setup) {
    for (const std::string& name : setup.table("customSpriteNames").texts())
      setup.declare_sprite(name);
    paint_listed_sprites(setup, {"customSpriteNames", "customSpriteRGBColors", "customSpriteShapes",
                                 "customPalettes", "customNoRotates"});
  }
};

}  // namespace engine
