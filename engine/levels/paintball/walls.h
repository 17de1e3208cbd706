// What stands in the way of paint.
#pragma once

#include "grid/world.h"
#include "settings/amounts.h"
#include "settings/setup.h"

namespace engine::paintball {

// Some kinds of beam.
class HitSet {
 public:
  HitSet(Setup& setup, const std::string& key) {
    for (const std::string& text : setup.required(key).texts()) {
      const Hit hit = setup.hit(text);
      words_[hit / 64] |= uint64_t{1} << (hit % 64);
    }
  }

  RULE bool has(Hit hit) const { return (words_[hit / 64] >> (hit % 64) & 1) != 0; }

 private:
  uint64_t words_[4] = {};
};

// A wall that cracks, and then crumbles.
class Destroyable : public Component {
 public:
  static constexpr const char* kName = "Destroyable";
  struct Vars {
    double damage;
  };

  explicit Destroyable(Setup& setup)
      : harmful_(setup, "hitNames"),
        health_(amount_argument(setup, "initialHealth")),
        cracks_at_(setup.positive("damagedHealthLevel")),
        cracked_(setup.state("damaged")),
        rubble_(setup.state("destroyed")) {}

  RULE bool on_hit(World& world, Piece self, Piece /*shooter*/, Hit hit) const {
    if (!harmful_.has(hit)) return true;
    const double left = health_ - ++world.vars(this, self).damage;
    if (left == cracks_at_) world.set_state(self, cracked_);
    if (left <= 0) world.set_state(self, rubble_);
    return left > 0;
  }

 private:
  HitSet harmful_;
  double health_;
  int cracks_at_;
  State cracked_;
  State rubble_;
};

}  // namespace engine::paintball
