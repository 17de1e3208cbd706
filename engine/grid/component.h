// The base of all rules. A component holds its parameters, which all objects of a kind share.
// What changes in play is in its `Vars`, of which each object has its own, zero at a reset.
#pragma once

#include "grid/game.h"

namespace engine {

class World;

// A component overrides some of these hooks, by name. None is virtual: see grid/frame.h.
// Changes to the grid are queued, and happen after all updaters have run.
struct Component {
  struct Vars {};

  // Before any piece exists.
  RULE void reset(World& /*world*/, Piece /*self*/) const {}
  // As its piece is created.
  RULE void start(World& /*world*/, Piece /*self*/) const {}
  // Once all pieces exist.
  RULE void post_start(World& /*world*/, Piece /*self*/) const {}
  // In every frame, before the updaters.
  RULE void pre_update(World& /*world*/, Piece /*self*/) const {}
  RULE void update(World& /*world*/, Piece /*self*/) const {}
  // Runs an updater that it registered with `task` as the argument.
  RULE void run(World& /*world*/, Piece /*self*/, int /*task*/) const {}
  // `other` has a contact, and now shares its cell, or stops doing so. It is kNoPiece for a piece
  // that is being created.
  RULE void on_enter(World& /*world*/, Piece /*self*/, Piece /*other*/, Name /*contact*/) const {}
  RULE void on_exit(World& /*world*/, Piece /*self*/, Piece /*other*/, Name /*contact*/) const {}
  // Returns whether it stops the beam.
  RULE bool on_hit(World& /*world*/, Piece /*self*/, Piece /*shooter*/, Hit /*hit*/) const {
    return false;
  }
  // Its move failed. `blocker` is kNoPiece at the map's edge.
  RULE void on_blocked(World& /*world*/, Piece /*self*/, Piece /*blocker*/) const {}
  // Its state was set, perhaps to the same one. `before` is kNoState at its creation.
  RULE void on_state(World& /*world*/, Piece /*self*/, State /*before*/) const {}
  // The avatar that it is attached to has come back, or has left the map.
  RULE void on_owner(World& /*world*/, Piece /*self*/, bool /*alive*/) const {}
  // Writes the values of a variable that it exposed.
  RULE void read(World& /*world*/, Piece /*self*/, int /*variable*/, double* /*out*/) const {}

  uint32_t key = 0;
  uint32_t vars_offset = 0;
  int type = 0;        // Its place in the level's list.
  unsigned hooks = 0;  // Bits: those that it has.
};

// A component's name as a number (FNV-1a), by which other components find it.
constexpr uint32_t hash_name(const char* name) {
  uint32_t hash = 2166136261U;
  for (; *name != 0; ++name) hash = (hash ^ static_cast<uint8_t>(*name)) * 16777619U;
  return hash;
}

template <class C>
constexpr uint32_t kKeyOf = hash_name(C::kName);

}  // namespace engine
