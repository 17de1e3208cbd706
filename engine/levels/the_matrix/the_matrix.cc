// The games "in the Matrix": players gather resources, which are their strategies.
#include "components/edible.h"
#include "components/fragile.h"
#include "components/role.h"
#include "levels/registration.h"
#include "levels/the_matrix/interaction.h"
#include "levels/the_matrix/practice.h"

namespace engine::the_matrix {

class Resource : public Component {
 public:
  static constexpr const char* kName = "Resource";

  explicit Resource(Setup& setup)
      : strategy(setup.required("resourceClass").integer(1, setup.scene<TheMatrix>()->resources) -
                 1),
        visible(setup.state_argument("visibleType")),
        matrix_(setup.scene<TheMatrix>()),
        taken_(setup.state_argument("waitState")),
        rate_(setup.probability("regenerationRate")),
        player_layer_(setup.layer("upperPhysical")),
        collected_(setup.number_event("collected_resource", {"player_index", "class"})) {
    setup.updater({.states = {taken_}, .min_age = setup.positive("regenerationDelay")});
  }

  RULE void on_enter(World& world, Piece self, Piece other, Name contact) const {
    if (contact != kAvatarContact || world.state(self) != visible) return;
    Seat& seat = matrix_->seat(world, other);
    seat.inventory[strategy] += 1;
    seat.has_collected = true;
    if (seat.indicator == matrix_->not_ready) seat.indicator = matrix_->ready;
    world.set_state(self, taken_);
    if (const auto taste = world.find<Taste>(other))
      world.reward(other, taste->reward_for(strategy));
    world.emit(collected_, world.number_of(other), strategy + 1);
    GameInteractionZapper::raise(world, other, GameInteractionZapper::kCollected + strategy);
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    if (world.random.chance(rate_) && world.sharing_cell(self, player_layer_) == kNoPiece)
      world.set_state(self, visible);
  }

  int strategy;
  State visible;

 private:
  const TheMatrix* matrix_;
  State taken_;
  double rate_;
  LayerName player_layer_;
  Event collected_;
};

class Destroyable : public Fragile {
 public:
  explicit Destroyable(Setup& setup)
      : Fragile(setup, "gameInteraction"),
        destroyed_(setup.number_event("destroyed_resource", {"player_index", "class"})) {}

  RULE bool on_hit(World& world, Piece self, Piece shooter, Hit hit) const {
    return take_hit(world, self, hit, [&] {
      const auto resource = world.need<Resource>(self);
      if (!resource) return;
      world.emit(destroyed_, world.number_of(shooter), resource->strategy + 1);
      GameInteractionZapper::raise(world, shooter,
                                   GameInteractionZapper::kDestroyed + resource->strategy);
    });
  }

 private:
  Event destroyed_;
};

class SpawnResourcesWhenAllPlayersZapped : public Component {
 public:
  static constexpr const char* kName = "SpawnResourcesWhenAllPlayersZapped";

  explicit SpawnResourcesWhenAllPlayersZapped(Setup& setup)
      : players_(setup.group("players")), taken_(setup.group("resourceWaits")) {
    setup.updater({.priority = 7});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    if (world.members(players_).size > 0 || !world.declared(taken_, self)) return;
    world.random.shuffle(world.members(taken_));
    for (const Piece piece : world.members(taken_)) {
      if (const auto resource = world.need<Resource>(piece))
        world.set_state(piece, resource->visible);
    }
  }

 private:
  Group players_;
  Group taken_;
};

const bool kRegistered =
    register_level<GameInteractionZapper, Resource, ReadyToInteractMarker,
                   SpawnResourcesWhenAllPlayersZapped, Destroyable, InventoryObserver, TheMatrix,
                   Taste, InteractionTaste, DyadicRole, DisallowMovement,
                   InitializeAsReadyToInteract, Zapper, Edible, Role, RoleBasedRewardTile>(
        "the_matrix");

}  // namespace engine::the_matrix
