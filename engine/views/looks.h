// How a game is drawn.
#pragma once

#include <vector>

#include "grid/game.h"
#include "views/sprites.h"

namespace engine {

// A sprite with a facing: 4 * sprite + facing.
using Pose = uint16_t;

// All that decides how a stack of sprites looks. Games with equal looks share a palette.
struct Looks {
  int size = 0;                           // Of a sprite's side, in pixels.
  int layers = 0;                         // That are drawn.
  std::vector<Image> images;              // By pose; empty if it was never painted.
  std::vector<std::vector<Sprite>> maps;  // What some view shows in place of each sprite.

  static constexpr Sprite kOutOfBounds = 0;
  static constexpr Sprite kOutOfView = 1;

  bool operator==(const Looks&) const = default;
};

// What one picture shows.
struct View {
  struct Reach {
    int left = 0;
    int right = 0;
    int forward = 0;
    int backward = 0;

    bool operator==(const Reach&) const = default;
  };

  Reach frame;               // The whole picture.
  Reach sight;               // The part of it that is not greyed out.
  Piece follows = kNoPiece;  // The world's picture follows nobody.
  int map = 0;               // Of `Looks::maps`.

  int columns() const { return frame.left + frame.right + 1; }
  int rows() const { return frame.forward + frame.backward + 1; }
};

constexpr int kHidden = -1;

// The order in which things are drawn, from the bottom up. Some are kHidden.
struct Depths {
  struct BeamLook {
    int depth = kHidden;
    Sprite sprite = kNoSprite;
  };

  int drawn_layers = 0;  // Layers from this number on are hidden.
  std::vector<int> of_layer;
  std::vector<BeamLook> of_hit;
};

}  // namespace engine
