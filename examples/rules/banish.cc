// A beam that removes its target for the rest of the episode.
#include "rules.h"

using namespace rules;

class Banish : public Component {
 public:
  static constexpr const char* kName = "Banish";
  struct Vars {
    int wait;  // Frames until it can fire again.
    bool banished;
  };

  explicit Banish(Setup& setup)
      : trigger_(setup.action("banish")),
        beam_(setup.beam("banishHit", setup.integer("length", 3), 0, {200, 0, 200, 255})),
        cooldown_(setup.integer("cooldown", 50)),
        banished_(setup.event("banish", {"source", "target"})) {
    setup.observe("READY_TO_BANISH");
  }

  void update(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    if (own.banished) {
      world.remove(self);  // Again in each frame, so that the game's wait to respawn starts anew.
    } else if (own.wait > 0) {
      --own.wait;
    } else if (world.alive(self) && world.control(self, trigger_) == 1) {
      world.fire(self, beam_);
      own.wait = cooldown_;
    }
  }

  bool on_hit(World& world, Piece self, Piece shooter, Hit hit) const {
    if (hit != beam_.hit()) return false;
    world.vars(this, self).banished = true;
    world.remove(self);
    world.emit(banished_, world.number_of(shooter), world.number_of(self));
    return true;
  }

  void read(World& world, Piece self, int /*variable*/, List<double> out) const {
    out[0] = world.alive(self) && world.vars(this, self).wait == 0 ? 1 : 0;
  }

 private:
  Control trigger_;
  Beam beam_;
  int cooldown_;
  Event banished_;
};

REGISTER_RULES(Banish);
