// The scene's view of a race, which boats, rowers and goals consult.
#pragma once

#include "grid/world.h"
#include "settings/setup.h"

namespace engine::boat_race {

// These are also the values of the STROKES observation.
enum Stroke : uint8_t { kNoStroke, kFlail, kRow };

// What happened in this frame: each player's stroke, and the crews that came together.
class GlobalRaceTracker : public Component {
 public:
  static constexpr const char* kName = "GlobalRaceTracker";

  explicit GlobalRaceTracker(Setup& setup)
      : too_small_(setup.name("The GlobalRaceTracker's numPlayers is too small")) {
    setup.require_scene();
    const int players = setup.required("numPlayers").integer(2, 2 * limit::kPlayers);
    tables_[kCrews] = setup.reserve<int8_t>(players / 2 * 2);
    tables_[kStrokes] = setup.reserve<int8_t>(players);
    setup.expose("raceStart", kCrews, {players / 2, 2}, Dtype::kInt32);
    setup.expose("strokes", kStrokes, {players}, Dtype::kInt32);
  }

  RULE void pre_update(World& world, Piece /*self*/) const {
    fill(world, kCrews, 0);
    fill(world, kStrokes, 0);
  }

  RULE void read(World& world, Piece /*self*/, int table, double* out) const {
    for (const int8_t value : world.memory(tables_[table])) *out++ = value;
  }

  RULE void note_start(World& world) const { fill(world, kCrews, -1); }

  RULE void note_stroke(World& world, Piece rower, Stroke stroke) const {
    write(world, kStrokes, world.index_of(rower), stroke);
  }

  RULE void note_crew(World& world, int lane, Piece left, Piece right) const {
    write(world, kCrews, 2 * lane, world.number_of(left));
    write(world, kCrews, 2 * lane + 1, world.number_of(right));
  }

 private:
  enum Table : uint8_t { kCrews, kStrokes, kTables };

  RULE void fill(World& world, Table table, int8_t value) const {
    for (int8_t& entry : world.memory(tables_[table])) entry = value;
  }

  RULE void write(World& world, Table table, int at, int value) const {
    if (at >= tables_[table].size) return world.fail(too_small_, kScene);
    world.memory(tables_[table])[at] = static_cast<int8_t>(value);
  }

  Name too_small_;
  Reserved<int8_t> tables_[kTables];
};

// The part of the RaceManager that others read.
class Race : public Component {
 public:
  static constexpr const char* kName = "RaceManager";
  struct Vars {
    int number;     // From 1, once the first has started.
    bool reversed;  // Races go back and forth.
  };

  explicit Race(Setup& setup)
      : racing_(setup.state("boatRace")),
        first_heading_(setup.one_of("raceInitialDirection", {"N", "S"}) == 0 ? kNorth : kSouth) {
    setup.require_scene();
    setup.require_once();
  }

  RULE int number(World& world) const { return world.vars(this, kScene).number; }
  RULE bool is_on(World& world) const { return world.state(kScene) == racing_; }
  RULE int heading(World& world) const {
    return (first_heading_ + (world.vars(this, kScene).reversed ? 2 : 0)) % 4;
  }

 protected:
  State racing_;

 private:
  int first_heading_;
};

}  // namespace engine::boat_race
