// What a player has besides the oar: a record of strokes, and a crown for rowing well.
#pragma once

#include "components/avatar_connector.h"
#include "levels/boat_race/race.h"

namespace engine::boat_race {

// Shows this frame's stroke as two flags: flailed, rowed.
struct StrokesTracker : Component {
  static constexpr const char* kName = "StrokesTracker";
  struct Vars {
    bool made[2];
  };

  explicit StrokesTracker(Setup& setup) { setup.expose("strokes", 0, {2}, Dtype::kInt32); }

  RULE void pre_update(World& world, Piece self) const { world.vars(this, self) = {}; }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    for (const bool made : world.vars(this, self).made) *out++ = made ? 1 : 0;
  }

  RULE static void note(World& world, Piece rower, Stroke stroke) {
    if (const auto tracker = world.need<StrokesTracker>(rower))
      tracker.vars->made[stroke - kFlail] = true;
  }
};

// Lights an attached object while the player's recent strokes were mostly proper ones.
class Crown : public Component {
 public:
  static constexpr const char* kName = "Crown";
  struct Vars {
    double merit;
    int rows;
    int flails;
    Piece overlay;
  };

  explicit Crown(Setup& setup)
      : lit_above_(setup.number("turnOnThreshold")),
        dark_below_(setup.number("turnOffThreshold")),
        weight_(setup.number("alpha")),
        decay_(setup.number("beta")),
        lit_(setup.name("crownOn")),
        dark_(setup.name("crownOff")),
        turned_on_(crown_event(setup, "turn_on_crown")),
        turned_off_(crown_event(setup, "turn_off_crown")) {
    setup.avatar();
    if (lit_above_ <= dark_below_) setup.refuse("needs a turnOnThreshold above turnOffThreshold");
  }

  RULE void reset(World& world, Piece self) const { world.vars(this, self).overlay = kNoPiece; }

  RULE void update(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    if (own.overlay == kNoPiece) own.overlay = overlay_of(world, self);
    own.merit *= 1 - decay_;
    const bool earned = own.merit > lit_above_;
    if (!(earned || own.merit < dark_below_) || !world.present(own.overlay)) return;
    if (world.state_name(own.overlay) != (earned ? dark_ : lit_)) return;
    world.emit(earned ? turned_on_ : turned_off_, own.merit, own.rows, own.flails,
               world.number_of(self));
    world.set_state_named(own.overlay, earned ? lit_ : dark_);
  }

  RULE void note(World& world, Piece self, Stroke stroke) const {
    Vars& own = world.vars(this, self);
    ++(stroke == kRow ? own.rows : own.flails);
    own.merit = weight_ * (stroke == kRow ? 1 : 0) + (1 - weight_) * own.merit;
  }

  // Separates a wearer's overlay from all that it is joined to. Returns it, if there is one.
  RULE static Piece take_off(World& world, Piece avatar) {
    if (!world.find<Crown>(avatar)) return kNoPiece;
    const Piece overlay = overlay_of(world, avatar);
    if (world.present(overlay)) world.part(overlay);
    return overlay;
  }

 private:
  static Event crown_event(Setup& setup, const std::string& name) {
    return setup.event(name, {"avg paddle", number_part(), "num_rows", number_part(), "num_flails",
                              number_part(), "player_index", number_part()});
  }

  // The attached object that has an AvatarConnector, if just one has.
  RULE static Piece overlay_of(World& world, Piece avatar) {
    const Player& player = world.player(avatar);
    Piece overlay = kNoPiece;
    for (int i = 0; i < player.link_count; ++i) {
      if (!world.find<AvatarConnector>(player.links[i])) continue;
      if (overlay != kNoPiece) return kNoPiece;
      overlay = player.links[i];
    }
    return overlay;
  }

  double lit_above_;
  double dark_below_;
  double weight_;
  double decay_;
  Name lit_;
  Name dark_;
  Event turned_on_;
  Event turned_off_;
};

}  // namespace engine::boat_race
