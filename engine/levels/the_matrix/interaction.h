// The beam that makes two players play the matrix game. They freeze, and are paid later.
#pragma once

#include "components/zapper.h"
#include "levels/the_matrix/matrix.h"

namespace engine::the_matrix {

class GameInteractionZapper : public Component {
 public:
  static constexpr const char* kName = "GameInteractionZapper";

  // Flags that last one frame. Each of the first three has a bit for every resource.
  enum Flag : uint8_t {
    kCollected = 0,
    kDestroyed = kMostResources,
    kPlayedMostly = 2 * kMostResources,
    kInteracted = 3 * kMostResources,
  };

  // A game that has been played, and not yet paid. The player who was hit keeps it.
  struct Result {
    Piece players[2];  // By `TheMatrix::Side`.
    double rewards[2];
    int winner;
  };

  struct Vars {
    Cooldown cooldown;
    int settles_in;  // Negative if no result is due.
    uint32_t flags;
    bool busy;  // It has hit or been hit in this frame.
    bool disarmed;
    bool ends_episode;
    bool has_result;
    double shown_reward;
    Result result;
    double inventories[2 * kMostResources];  // Its own and then its partner's, if `played`.
    bool played;
  };

  explicit GameInteractionZapper(Setup& setup)
      : matrix_(setup.scene<TheMatrix>()),
        trigger_(setup.control("interact")),
        period_(setup.integer("cooldownTime")),
        alive_(setup.avatar().alive_state),
        beam_(setup.beam("gameInteraction", "beamInteraction", "BeamInteraction",
                         setup.integer("beamLength"), setup.integer("beamRadius"))),
        delay_(setup.integer("freezeOnInteraction", 0)),
        one_game_only_(setup.flag("endEpisodeOnFirstInteraction", false)),
        empties_winner_(setup.flag("reset_winner_inventory", false)),
        empties_loser_(setup.flag("reset_loser_inventory", true)),
        removes_winner_(setup.flag("winningPlayerDies", false)),
        removes_loser_(setup.flag("losingPlayerDies", true)),
        floor_(setup.number("rewardFloor", -1e6)),
        scale_(setup.number("rewardMultiplier", 1)),
        for_hitting_unready_(setup.number("rewardFromZappingUnreadyPlayer", 0)),
        interacted_(setup.event(
            "interaction",
            {"dict", "row_player_idx", number_part(), "col_player_idx", number_part(), "row_reward",
             number_part(), "col_reward", number_part(), "row_inventory",
             vector_part(matrix_->resources), "col_inventory", vector_part(matrix_->resources)})) {
    setup.require_once();  // In the Lua, a second would keep its games partly in the first.
    if (delay_ < 0) setup.required("freezeOnInteraction").refuse("must not be negative");
    setup.required("numResources").integer(matrix_->resources, matrix_->resources);
    setup.paint_colour("BeamInteraction", colour_argument(setup, "beamColor", kYellowBeam));
    setup.updater({.priority = 140, .task = kFire});
    setup.updater({.priority = 135,
                   .states = {setup.avatar().wait_state},
                   .min_age = setup.integer("framesTillRespawn"),
                   .task = kRespawn});
    setup.updater({.priority = 4, .states = {alive_}, .task = kCountDown});
    setup.updater({.priority = 900, .task = kEnd});
    setup.updater({.priority = 890, .task = kFree});

    setup.expose(ReadyToShootObservation::kVariable, kReadiness);
    setup.expose("latest_interaction_inventories", kInventories, {2, matrix_->resources});
    setup.expose("interacted_this_step", kInteracted);
    for (int i = 0; i < 3; ++i) {  // The Lua clears no others.
      const std::string number = std::to_string(i + 1);
      setup.expose("collected_resource_" + number, kCollected + i);
      setup.expose("destroyed_resource_" + number, kDestroyed + i);
      setup.expose("argmax_interaction_inventory_was_" + number, kPlayedMostly + i);
    }
  }

  RULE void start(World& world, Piece self) const {
    world.vars(this, self).settles_in = -1;
    world.vars(this, self).played = true;  // The first observation shows zeros.
  }

  RULE void update(World& world, Piece self) const {
    world.vars(this, self).played = false;
    world.vars(this, self).flags = 0;
  }

  RULE void run(World& world, Piece self, int task) const {
    Vars& own = world.vars(this, self);
    switch (task) {
      case kFire:
        if (world.player(self).frozen || world.state(self) != alive_) return;
        if (own.cooldown.fires(period_, world.control(self, trigger_) == 1 && !own.disarmed))
          world.fire(self, beam_);
        return;
      case kRespawn:
        return Avatar::respawn(world, self);
      case kCountDown:
        return count_down(world, self, own);
      case kEnd:
        if (own.ends_episode) world.end_episode();
        return;
      default:
        own.busy = false;
    }
  }

  RULE bool on_hit(World& world, Piece self, Piece shooter, Hit hit) const {
    if (hit != beam_.hit) return false;
    Vars& own = world.vars(this, self);
    const auto theirs = world.need<GameInteractionZapper>(shooter);
    if (!theirs || !claim(own) || !claim(*theirs.vars) || own.settles_in >= 0) return true;

    const bool ready = matrix_->seat(world, self).has_collected;
    if (!ready) world.reward(shooter, for_hitting_unready_);
    if (matrix_->needs_both_ready && !(ready && matrix_->seat(world, shooter).has_collected))
      return true;
    own.flags |= 1U << kInteracted;
    theirs.vars->flags |= 1U << kInteracted;

    const auto own_role = world.find<DyadicRole>(self);
    const auto their_role = world.find<DyadicRole>(shooter);
    const bool fixed = own_role && their_role;
    if (fixed && own_role->plays_rows == their_role->plays_rows) return true;
    const int own_side = fixed && own_role->plays_rows ? TheMatrix::kRow : TheMatrix::kColumn;
    Vars* sides[2];
    sides[own_side] = &own;
    sides[1 - own_side] = theirs.vars;
    own.result.players[own_side] = self;
    own.result.players[1 - own_side] = shooter;
    own.has_result = true;
    play(world, own.result, sides);
    return true;
  }

  RULE void read(World& world, Piece self, int variable, double* out) const {
    const Vars& own = world.vars(this, self);
    if (variable == kReadiness) {
      *out = own.cooldown.readiness(period_);
    } else if (variable == kInventories) {
      for (int i = 0; i < 2 * matrix_->resources; ++i)
        out[i] = own.played ? own.inventories[i] : -1;
    } else {
      *out = own.flags >> variable & 1;
    }
  }

  RULE static void raise(World& world, Piece avatar, int flag) {
    if (const auto zapper = world.need<GameInteractionZapper>(avatar))
      zapper.vars->flags |= 1U << flag;
  }

 private:
  enum Task : uint8_t { kFire, kRespawn, kCountDown, kEnd, kFree };
  enum Variable : uint8_t { kReadiness = kInteracted + 1, kInventories };

  // Returns whether the player was free in this frame. Either way it no longer is.
  RULE static bool claim(Vars& player) {
    const bool was_free = !player.busy;
    player.busy = true;
    return was_free;
  }

  RULE void play(World& world, Result& result, Vars* const sides[2]) const {
    Seat* seats[2] = {&matrix_->seat(world, result.players[0]),
                      &matrix_->seat(world, result.players[1])};
    const int resources = matrix_->resources;
    for (int side = 0; side < 2; ++side) {
      result.rewards[side] =
          scale_ * matrix_->payoff(static_cast<TheMatrix::Side>(side), *seats[0], *seats[1]);
      Vars& player = *sides[side];
      player.played = true;
      player.settles_in = delay_;
      player.shown_reward = result.rewards[side];
      const double* held = seats[side]->inventory;
      int most = 0;
      for (int i = 0; i < resources; ++i) {
        player.inventories[i] = held[i];
        player.inventories[resources + i] = seats[1 - side]->inventory[i];
        if (held[i] > held[most]) most = i;
      }
      if (held[most] > 0) player.flags |= 1U << (kPlayedMostly + most);
      Avatar::freeze(world, result.players[side], delay_ + 2);
    }
    world.emit(interacted_, world.number_of(result.players[0]), world.number_of(result.players[1]),
               result.rewards[0], result.rewards[1], matrix_->inventory(*seats[0]),
               matrix_->inventory(*seats[1]));

    bool row_wins = result.rewards[0] >= result.rewards[1];
    if (result.rewards[0] == result.rewards[1] && matrix_->breaks_ties_at_random)
      row_wins = world.random.uniform() <= 0.5;
    result.winner = row_wins ? TheMatrix::kRow : TheMatrix::kColumn;
    // Only a winning row player loses its inventory at once, as well as later.
    if (row_wins && empties_winner_) matrix_->empty(*seats[0]);
  }

  RULE void count_down(World& world, Piece self, Vars& own) const {
    if (own.settles_in < 0) return;
    if (own.settles_in-- > 0) return matrix_->show_result(world, self, own.shown_reward);
    if (own.has_result) settle(world, self, own.result);
    own.has_result = false;
    matrix_->seat(world, self).indicator = matrix_->not_ready;
    if (one_game_only_) own.ends_episode = true;
  }

  // Both players are paid by the taste of the one who was hit.
  RULE void settle(World& world, Piece self, const Result& result) const {
    const auto taste = world.find<InteractionTaste>(self);
    for (int side = 0; side < 2; ++side) {
      const Piece player = result.players[side];
      const double reward = result.rewards[side];
      if (reward > floor_)
        world.reward(player,
                     taste ? taste->adjusted(reward, matrix_->seat(world, player)) : reward);
    }
    const Piece winner = result.players[result.winner];
    const Piece loser = result.players[1 - result.winner];
    if (empties_loser_) matrix_->empty(matrix_->seat(world, loser));
    if (empties_winner_) matrix_->empty(matrix_->seat(world, winner));
    if (removes_loser_) world.set_state(loser, world.player_info(loser).wait_state);
    if (removes_winner_) world.set_state(winner, world.player_info(winner).wait_state);
  }

  const TheMatrix* matrix_;
  Control trigger_;
  int period_;
  State alive_;
  Beam beam_;
  int delay_;
  bool one_game_only_;
  bool empties_winner_;
  bool empties_loser_;
  bool removes_winner_;
  bool removes_loser_;
  double floor_;
  double scale_;
  double for_hitting_unready_;
  Event interacted_;
};

// Shows above a player whether it is ready to play, or how its last game went.
class ReadyToInteractMarker : public Component {
 public:
  static constexpr const char* kName = "ReadyToInteractMarker";

  explicit ReadyToInteractMarker(Setup& setup)
      : matrix_(setup.scene<TheMatrix>()),
        player_(setup.player_argument("playerIndex")),
        hidden_(setup.state("avatarMarkingWait")) {
    setup.updater({.priority = 2});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    const Piece avatar = world.avatar(player_);
    if (world.alive(avatar)) {
      world.set_state_named(self, matrix_->seat_at(world, player_).indicator);
    } else if (world.waiting(avatar)) {
      world.set_state(self, hidden_);
    }
  }

 private:
  const TheMatrix* matrix_;
  int player_;
  State hidden_;
};

}  // namespace engine::the_matrix
