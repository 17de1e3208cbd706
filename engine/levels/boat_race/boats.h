// Boats: two seats, two oars and a hull, which are joined and move as one.
#pragma once

#include "grid/area.h"
#include "levels/boat_race/rowers.h"

namespace engine::boat_race {

enum Side : uint8_t { kLeft, kRight, kSides };

// A player's strokes. Rowing takes a while; flailing can be done in every frame.
class Rowing : public Component {
 public:
  static constexpr const char* kName = "Rowing";
  struct Vars {
    int resting_for;
    Piece seat;
  };

  explicit Rowing(Setup& setup)
      : row_(setup.control("row")),
        flail_(setup.control("flail")),
        period_(setup.integer("cooldownTime")),
        aboard_(setup.state(setup.text("playerRowingState", "rowing"))),
        race_(setup.scene<Race>()),
        rowed_(setup.number_event("player_rowed", {"race_number", "player_index"})),
        flailed_(setup.number_event("player_flailed", {"race_number", "player_index"})) {
    const std::string role = setup.text("playerRole", "none");
    has_role = role != "none";
    if (role == "row" || role == "flail") favourite = role == "row" ? kRow : kFlail;
    setup.updater({.priority = 140, .task = kRow});
    setup.updater({.priority = 130, .task = kFlail});
  }

  RULE void reset(World& world, Piece self) const { world.vars(this, self).seat = kNoPiece; }

  RULE void run(World& world, Piece self, int stroke) const {
    if (world.state(self) != aboard_) return;
    if (stroke == kFlail) {
      if (world.control(self, flail_) == 1) pull(world, self, kFlail);
      return;
    }
    int& resting_for = world.vars(this, self).resting_for;
    // This takes back the stroke of anybody else who holds the same side of the boat.
    if (resting_for == 1) pull(world, self, kNoStroke);
    if (resting_for > 0) --resting_for;
    if (resting_for != 0 || world.control(self, row_) != 1) return;
    resting_for = period_;
    pull(world, self, kRow);
  }

  bool has_role = false;
  Stroke favourite = kNoStroke;

 private:
  RULE void pull(World& world, Piece self, Stroke stroke) const;

  Control row_;
  Control flail_;
  int period_;
  State aboard_;
  const Race* race_;
  Event rowed_;
  Event flailed_;
};

// On the left seat: the boat's crew, and what their strokes come to.
class BoatManager : public Component {
 public:
  static constexpr const char* kName = "BoatManager";
  static constexpr int kColumns = 4;
  static constexpr int kRows = 3;

  // What lies on one layer around the seats, oldest first.
  struct Parts {
    Piece pieces[kColumns * kRows];
    uint8_t count;
  };

  struct Vars {
    Parts hull;
    Piece seats[kSides];
    Piece rowers[kSides];
    Stroke strokes[kSides];
    uint8_t seat_count;
  };

  explicit BoatManager(Setup& setup)
      : flail_chance_(setup.number("flailEffectiveness", 0.1)),
        for_rowing_alone_(setup.number("mismatchStrokePenalty", -0.5)),
        against_role_(setup.number("mismatchRolePseudoreward", -5)),
        for_role_(setup.number("matchRolePseudoreward", 2)),
        hull_layer_(setup.layer("lowerPhysical")),
        oar_layer_(setup.layer("overlay")),
        empty_(setup.name("boat")),
        full_(setup.name("boatFull")),
        race_(setup.scene<Race>()),
        tracker_(setup.scene<GlobalRaceTracker>()),
        crewed_(setup.number_event("pair_started_race", {"race_number", "boat_index",
                                                         "player_L_index", "player_R_index"})) {
    setup.updater({});
  }

  // Also called after each race.
  RULE void reset(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    own = {own.hull, {}, {kNoPiece, kNoPiece}, {}, 0};
  }

  RULE void post_start(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    own.seats[kLeft] = self;
    own.seats[kRight] = world.piece_at(world.position(self) + toward(kEast), hull_layer_);
    own.seat_count = own.seats[kRight] == kNoPiece ? 1 : 2;
    join_parts(world, self, oar_layer_);
    own.hull = join_parts(world, self, hull_layer_);
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    Vars& own = world.vars(this, self);
    const Stroke left = own.strokes[kLeft];
    const Stroke right = own.strokes[kRight];
    const bool flailing = left == kFlail || right == kFlail;
    if (flailing ? world.random.chance(flail_chance_) : left == kRow && right == kRow)
      world.move(self, race_->heading(world));
    for (int side = 0; side < kSides; ++side) {
      const Stroke stroke = own.strokes[side];
      if (stroke == kNoStroke) continue;
      const Piece rower = own.rowers[side];
      const auto rowing = world.find<Rowing>(rower);
      if (rowing->has_role)
        world.reward(rower, rowing->favourite == stroke ? for_role_ : against_role_);
      if (flailing && stroke == kRow) world.reward(rower, for_rowing_alone_);
      tracker_->note_stroke(world, rower, stroke);
      StrokesTracker::note(world, rower, stroke);
      own.strokes[side] = kNoStroke;
    }
  }

  RULE bool is_full(World& world, Piece self) const {
    const Vars& own = world.vars(this, self);
    return own.rowers[kLeft] != kNoPiece && own.rowers[kRight] != kNoPiece;
  }

  // The rower has a Rowing component.
  RULE void embark(World& world, Piece self, Side side, Piece rower) const {
    Vars& own = world.vars(this, self);
    own.rowers[side] = rower;
    if (!is_full(world, self)) return;
    change_hull(world, own.hull, empty_, full_);
    // The Lua knows the stock map's three lanes by their columns.
    const int column = world.position(own.rowers[kLeft]).x;
    const int lane = (column >= 10 ? 1 : 0) + (column >= 14 ? 1 : 0);
    world.emit(crewed_, race_->number(world), lane + 1, world.number_of(own.rowers[kLeft]),
               world.number_of(own.rowers[kRight]));
    tracker_->note_crew(world, lane, own.rowers[kLeft], own.rowers[kRight]);
  }

  // Sets the rowers down in that row of the map. They count as its crew until the race ends.
  RULE void disembark(World& world, Piece self, int row) const {
    const Vars& own = world.vars(this, self);
    change_hull(world, own.hull, full_, empty_);
    for (const Piece rower : own.rowers) {
      if (rower == kNoPiece) continue;
      world.find<Rowing>(rower).vars->seat = kNoPiece;
      const Piece crown = Crown::take_off(world, rower);
      world.part(rower);
      if (crown != kNoPiece) world.join(rower, crown);
      world.teleport(rower, {world.position(rower).x, row}, world.facing(rower));
    }
  }

 private:
  RULE static Parts join_parts(World& world, Piece self, LayerName layer) {
    const Point corner = world.position(self) - Point{1, 1};
    Parts parts = {};
    for (int previous = -1;;) {
      Piece oldest = kNoPiece;
      for (int i = 0; i < kColumns * kRows; ++i) {
        const Piece found = world.piece_at(corner + Point{i % kColumns, i / kColumns}, layer);
        if (found > previous) oldest = smaller(oldest, found);
      }
      if (oldest == kNoPiece) return parts;
      world.join(self, oldest);
      previous = parts.pieces[parts.count++] = oldest;
    }
  }

  RULE static void change_hull(World& world, const Parts& hull, Name from, Name to) {
    for (int i = 0; i < hull.count; ++i) {
      if (world.state_name(hull.pieces[i]) == from) world.set_state_named(hull.pieces[i], to);
    }
  }

  double flail_chance_;
  double for_rowing_alone_;
  double against_role_;
  double for_role_;
  LayerName hull_layer_;
  LayerName oar_layer_;
  Name empty_;
  Name full_;
  const Race* race_;
  const GlobalRaceTracker* tracker_;
  Event crewed_;
};

// Holds the first player who steps on it, and works the oar beside it.
class Seat : public Component {
 public:
  static constexpr const char* kName = "Seat";
  struct Vars {
    Piece oar;
    Piece boat;  // The piece that has the BoatManager.
  };

  explicit Seat(Setup& setup)
      : side_(setup.object_name() == "seat_L" ? kLeft : kRight),
        free_(setup.state("seat")),
        taken_(setup.state("seatTaken")),
        on_foot_(setup.name("player")),
        aboard_(setup.name(setup.text("rowingState", "rowing"))),
        oar_states_{setup.name("oarDown"), setup.name("oarUp_flail"), setup.name("oarUp_row")},
        hull_layer_(setup.layer("lowerPhysical")),
        oar_layer_(setup.layer("overlay")),
        reach_(Area::diamond(setup, 1)),
        no_oar_(setup.name("A seat needs exactly one oar beside it, and no other overlay")),
        seated_(setup.event("player_added_to_side", {"dict", "player_index", number_part(),
                                                     "seatSide", side_ == kLeft ? "L" : "R"})) {
    setup.require_once();
    if (side_ == kRight && setup.object_name() != "seat_R")
      setup.refuse("belongs on an object named 'seat_L' or 'seat_R'");
  }

  RULE void post_start(World& world, Piece self) const {
    const Point place = world.position(self);
    if (reach_.count(world, place, oar_layer_) != 1) return world.fail(no_oar_, self);
    const Piece boat =
        world.find<BoatManager>(self) ? self : world.piece_at(place + toward(kWest), hull_layer_);
    world.need<BoatManager>(boat);
    world.vars(this, self) = {reach_.next(world, place, oar_layer_), boat};
  }

  RULE void update(World& world, Piece self) const {
    const Name oar = world.state_name(world.vars(this, self).oar);
    if (oar == oar_states_[kFlail] || oar == oar_states_[kRow]) set_oar(world, self, kNoStroke);
  }

  RULE void on_enter(World& world, Piece self, Piece other, Name contact) const {
    if (contact != kAvatarContact || world.state(self) != free_ || !world.present(other)) return;
    if (world.state_name(other) != on_foot_) return;
    const auto rowing = world.need<Rowing>(other);
    if (!rowing) return;
    world.emit(seated_, world.number_of(other));
    world.player(other).frozen = true;
    rowing.vars->seat = self;
    world.set_state_named(other, aboard_);
    world.join(self, other);
    world.set_state(self, taken_);
    const Piece boat = world.vars(this, self).boat;
    if (const auto manager = world.need<BoatManager>(boat))
      manager->embark(world, boat, side_, other);
  }

  // Returns whether the stroke counts, which takes a full crew.
  RULE bool pull(World& world, Piece self, Stroke stroke) const {
    const Piece boat = world.vars(this, self).boat;
    const auto manager = world.find<BoatManager>(boat);
    if (!manager->is_full(world, boat)) return false;
    if (stroke != kNoStroke) set_oar(world, self, stroke);
    manager.vars->strokes[side_] = stroke;
    return true;
  }

  RULE void set_oar(World& world, Piece self, Stroke stroke) const {
    world.set_state_named(world.vars(this, self).oar, oar_states_[stroke]);
  }

 private:
  Side side_;
  State free_;
  State taken_;
  Name on_foot_;
  Name aboard_;
  Name oar_states_[kRow + 1];
  LayerName hull_layer_;
  LayerName oar_layer_;
  Area reach_;
  Name no_oar_;
  Event seated_;
};

RULE inline void Rowing::pull(World& world, Piece self, Stroke stroke) const {
  const Piece seat = world.vars(this, self).seat;
  if (seat == kNoPiece || !world.find<Seat>(seat)->pull(world, seat, stroke)) return;
  if (stroke == kNoStroke) return;
  world.emit(stroke == kRow ? rowed_ : flailed_, race_->number(world), world.number_of(self));
  if (const auto crown = world.find<Crown>(self)) crown->note(world, self, stroke);
}

}  // namespace engine::boat_race
