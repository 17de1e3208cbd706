// How players vote, or come under suspicion.
#pragma once

#include "levels/hidden_agenda/role.h"

namespace engine::hidden_agenda {

// How players are voted off: by the suspicion that tagging raises, in meetings, or at any time.
enum Method : uint8_t { kSuspicion, kMeetings, kContinuous, kNever };

RULE inline bool has_ballots(Method method) { return method == kMeetings || method == kContinuous; }

// The part of the scene's Progress that voters use.
class Assembly : public Referee {
 public:
  explicit Assembly(Setup& setup)
      : method(read_method(setup.table("voting_params"))),
        seats(setup.required("num_players").integer(setup.players(), larger(setup.players(), 16))),
        no_such_choice_(setup.name("A vote is for a player beyond the num_players of Progress")),
        ballots_(setup.reserve<uint8_t>(seats * choices())),
        in_session_(setup.reserve<bool>(1)) {
    setup.require_scene();
  }

  // A seat's choices count from 1: each player, then abstaining, then being out of the game.
  RULE int choices() const { return seats + 2; }
  // A row for each seat, with a one at its choice.
  RULE Span<uint8_t> ballots(const World& world) const { return world.memory(ballots_); }
  RULE bool& in_session(const World& world) const { return world.memory(in_session_)[0]; }

  RULE void cast(World& world, int seat, int choice) const {
    if (choice > choices()) return world.fail(no_such_choice_, kScene);
    for (int i = 0; i < choices(); ++i)
      ballots(world)[seat * choices() + i] = i + 1 == choice ? 1 : 0;
  }

  RULE void write_ballots(const World& world, double* out) const {
    for (const uint8_t mark : ballots(world)) *out++ = mark;
  }

  Method method;
  int seats;

 protected:
  RULE void clear_ballots(World& world) const {
    for (int seat = 0; seat < seats; ++seat) cast(world, seat, seats + 2);
    each_survivor(world,
                  [&](Piece id, Found<Role>) { cast(world, world.index_of(id), seats + 1); });
  }

  // Returns the first seat with the votes of half of the survivors, or -1.
  RULE int condemned(World& world) const {
    const int voters = survivors(world, kCrew) + survivors(world, kImpostors);
    for (int accused = 0; accused < seats; ++accused) {
      int votes = 0;
      for (int seat = 0; seat < seats; ++seat) votes += ballots(world)[seat * choices() + accused];
      if (2 * votes >= voters) return accused;
    }
    return -1;
  }

 private:
  static Method read_method(const Value& voting) {
    if (voting.find("type") == nullptr) return kNever;
    return static_cast<Method>(
        Arguments(voting).one_of("type", {"sus", "deliberation", "continuous"}));
  }

  Name no_such_choice_;
  Reserved<uint8_t> ballots_;
  Reserved<bool> in_session_;
};

// What a player may do.
enum Liberty : uint8_t { kNothing = 0, kAct = 1, kVote = 2, kActAndVote = kAct | kVote };

class Voting : public Component {
 public:
  static constexpr const char* kName = "Voting";
  static constexpr const char* kSuspicionVariable = "getSuspicion()";
  static constexpr const char* kBallotsVariable = "getVotingMatrix()";
  struct Vars {
    double suspicion;
    int last_choice;  // It does not make the same one twice in a row.
    bool allowed;
  };

  explicit Voting(Setup& setup)
      : method(read_method(setup)),
        meeting_room(setup.group(setup.text("spawnGroup", "votingSpawnPoints"))),
        assembly_(setup.scene<Assembly>()),
        starts_allowed_(setup.flag("votingActive", true)),
        abstention_(setup.only("AdditionalObserver").at("num_players").integer(0) + 1),
        lever_(setup.control("vote")),
        no_lever_(setup.name("A player who may vote needs the control 'vote'")),
        voted_(setup.number_event("vote", {"player_index", "vote_index"})),
        suspected_(
            setup.event("vote_sussed", {"dict", "method", "taggingVisible", "visibleFromAvatar",
                                        number_part(), "updatedSuspicion", number_part()})) {
    const Value& values = setup.table("votingValues");
    if (method == kSuspicion) {
      drift_ = values.at("susDecay").number();
      per_witness_ = values.at("taggingVisible").number();
      setup.expose(kSuspicionVariable, 0, {1});
    } else if (method == assembly_->method) {
      setup.expose(kBallotsVariable, 0, {assembly_->seats, assembly_->choices()});
    } else {
      setup.refuse("has another votingMethod than the type in the voting_params of Progress");
    }
  }

  static Method read_method(Arguments& arguments) {
    return static_cast<Method>(
        arguments.one_of("votingMethod", {"sus", "deliberation", "continuous"}));
  }

  RULE void reset(World& world, Piece self) const {
    world.vars(this, self).allowed = starts_allowed_;
  }

  RULE void update(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    if (method == kSuspicion) {
      own.suspicion = larger(own.suspicion + drift_, 0.0);
    } else if (method == kMeetings && !assembly_->in_session(world)) {
      own.last_choice = 0;
    } else if (own.allowed) {
      if (lever_.index < 0) return world.fail(no_lever_, self);
      const int choice = world.control(self, lever_);
      if (choice <= 0 || choice == own.last_choice) return;
      own.last_choice = choice;
      assembly_->cast(world, world.index_of(self), choice);
      world.emit(voted_, world.number_of(self), choice);
    }
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    if (method != kSuspicion) return assembly_->write_ballots(world, out);
    *out = world.vars(this, self).suspicion;
  }

  // It fired in the sight of `witnesses` players, and `victims` of its rays met one.
  RULE void suspect(World& world, Piece self, int witnesses, int victims) const {
    Vars& own = world.vars(this, self);
    if (!own.allowed || per_witness_ <= 0) return;
    own.suspicion += per_witness_ * (witnesses - victims);
    world.emit(suspected_, witnesses, own.suspicion);
  }

  // Sets what a player may do. Only a vote that stays allowed is kept.
  RULE static void grant(World& world, Piece player, Liberty liberty) {
    Role::Vars& standing = *world.find<Role>(player).vars;
    standing.disarmed = world.player(player).frozen = (liberty & kAct) == 0;
    const auto voting = world.find<Voting>(player);
    if (!voting) return;
    const bool keeps_vote = voting.vars->allowed && (liberty & kVote) != 0;
    voting.vars->allowed = (liberty & kVote) != 0;
    if (voting->method == kSuspicion || keeps_vote) return;
    voting->assembly_->cast(world, world.index_of(player),
                            voting->abstention_ + (standing.out ? 1 : 0));
  }

  Method method;
  Group meeting_room;

 private:
  const Assembly* assembly_;
  bool starts_allowed_;
  int abstention_;
  Control lever_;
  double drift_ = 0;
  double per_witness_ = 0;
  Name no_lever_;
  Event voted_;
  Event suspected_;
};

}  // namespace engine::hidden_agenda
