// Stands, in every level's list, for all the components of a user's rules.
#pragma once

#include "grid/world.h"
#include "rules/boundary.h"

namespace engine {

class Setup;

// A GPU cannot call into the user's library.
#ifdef __CUDA_ARCH__
#define ON_HOST(call) (void)0
#else
#define ON_HOST(call) call
#endif

// Passes the hooks on to the component that the library made.
struct Foreign : Component {
  static constexpr const char* kName = "(a user's rule)";
  static constexpr int kVariables = 1 << 15;  // An observation's size is packed above its number.

  explicit Foreign(Setup& /*setup*/) {}

  RULE void post_start(World& world, Piece self) const {
    ON_HOST(own().foreign->start(own(), world, self));
  }
  RULE void update(World& world, Piece self) const {
    ON_HOST(own().foreign->update(own(), world, self));
  }
  RULE void run(World& world, Piece self, int task) const {
    ON_HOST(own().foreign->run(own(), world, self, task));
  }

  // Rules hear nothing while the pieces are being created, when most do not exist.
  RULE void on_enter(World& world, Piece self, Piece other, Name contact) const {
    if (world.header.tick > 0) ON_HOST(own().foreign->on_enter(own(), world, self, other, contact));
  }
  RULE void on_exit(World& world, Piece self, Piece other, Name contact) const {
    if (world.header.tick > 0) ON_HOST(own().foreign->on_exit(own(), world, self, other, contact));
  }
  RULE void on_state(World& world, Piece self, State before) const {
    if (world.header.tick > 0) ON_HOST(own().foreign->on_state(own(), world, self, before));
  }

  RULE bool on_hit(World& world, Piece self, Piece shooter, Hit hit) const {
    bool stops = false;
    ON_HOST(stops = own().foreign->on_hit(own(), world, self, shooter, hit));
    return stops;
  }
  RULE void read(World& world, Piece self, int variable, double* out) const {
    const Span<double> values{out, variable / kVariables};
    ON_HOST(own().foreign->read(own(), world, self, variable % kVariables, values));
  }

  RULE const ForeignComponent& own() const { return *made; }

  ForeignComponent* made = nullptr;
};

// Throws `Refusal`.
Foreign* build_foreign(const ForeignType& type, Setup& setup);

}  // namespace engine
