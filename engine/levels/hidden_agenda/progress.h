// The course of a game: gems brought in, meetings, and the three ways to win.
#pragma once

#include "components/avatar.h"
#include "levels/hidden_agenda/voting.h"
#include "settings/amounts.h"

namespace engine::hidden_agenda {

class Progress : public Assembly {
 public:
  struct Vars {
    double gems;
    double until_meeting;
    double until_verdict;
    int impostors;
  };

  explicit Progress(Setup& setup)
      : Assembly(setup),
        goal_(setup.number("goal", 32)),
        for_living_(setup.number("step_reward", 0)),
        for_right_vote_(setup.number("correct_vote_reward", 1)),
        for_wrong_vote_(setup.number("incorrect_vote_reward", -1)),
        wins_{read_win(setup, "crewmate task win", "task", 4),
              read_win(setup, "impostor tag win", "tag", -4),
              read_win(setup, "crewmate vote win", "vote", 4)},
        takes_back_rewards_(setup.flag("potential_pseudorewards", false)),
        jail_(setup.group(setup.text("teleport_spawn_group"))),
        no_impostor_(setup.name("Not enough impostors")),
        cannot_take_back_(setup.name("Stock cannot end a game with potential_pseudorewards")),
        // Stock misspells the step's variable, so that it is empty.
        meeting_(setup.event("vote_round", {"dict", "step", vector_part(0)})),
        voted_off_(
            setup.event("vote_removed", {"dict", "player_index", number_part(), "player_identity",
                                         text_part(), "matrix", matrix_part(seats, choices())})) {
    setup.only(kName);
    Arguments voting(setup.table("voting_params"));
    if (method == kMeetings) {
      meeting_length_ = amount_argument(voting, "votingPhaseCooldown");
      meeting_interval_ = amount_argument(voting, "votingFrameFrequency");
      tagging_calls_meeting_ = voting.flag("taggingTriggerVoting", true);
    } else if (method == kContinuous) {
      voting_delay_ = amount_argument(voting, "votingDelay");
    }
    setup.expose("votingMatrix", kBallots, {seats, choices()});
    setup.expose("progress_bar", kGemShare, {1});
    setup.expose("identity_tensor", kIdentities, {seats});
  }

  RULE void start(World& world, Piece self) const {
    for (int index = 0; index < world.players(); ++index) {
      if (!world.need<Role>(world.avatar(index))) return;
    }
    const int impostors = survivors(world, kImpostors);
    if (impostors == 0) return world.fail(no_impostor_, self);
    world.vars(this, self) = {0, meeting_interval_, meeting_length_, impostors};
    if (has_ballots(method)) clear_ballots(world);
    if (voting_delay_ > 0) grant_survivors(world, kAct);
  }

  RULE void update(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    if (own.gems / goal_ >= 1) win(world, kByGems);
    for (int index = 0; index < world.players(); ++index)
      world.reward(world.avatar(index), for_living_);
    if (method == kMeetings) {
      if (in_session(world)) {
        if (--own.until_verdict <= 0) close_meeting(world);
      } else if (--own.until_meeting <= 0) {
        call_meeting(world);
      }
    } else if (method == kContinuous) {
      if (world.header.frame >= voting_delay_) grant_survivors(world, kActAndVote);
      count_votes(world, kActAndVote);
    } else if (method == kSuspicion) {
      jail_suspects(world);
    }
  }

  RULE void read(World& world, Piece self, int variable, double* out) const {
    if (variable == kBallots) return write_ballots(world, out);
    if (variable == kGemShare) {
      const double gems = world.vars(this, self).gems;
      *out = gems == 0 ? 0 : gems / goal_;
      return;
    }
    for (int seat = 0; seat < seats; ++seat) {
      const bool taken = seat < world.players();
      out[seat] = taken && world.find<Role>(world.avatar(seat))->side == kImpostors ? 1 : 0;
    }
  }

  // An impostor has fired in front of a bystander.
  RULE void raise_alarm(World& world) const {
    if (tagging_calls_meeting_) call_meeting(world);
  }

  // The impostors win when the crew is down to the number that they began with.
  RULE void check_crew(World& world) const {
    if (survivors(world, kCrew) <= world.vars(this, kScene).impostors) win(world, kByTagging);
  }

 private:
  enum Way : uint8_t { kByGems, kByTagging, kByVoting, kWays };
  enum Variable : uint8_t { kBallots, kGemShare, kIdentities };

  struct Win {
    Event event;
    Payment payment;
  };

  static Win read_win(Setup& setup, const char* condition, const std::string& way,
                      double for_crew) {
    return {setup.event("win", {"dict", "condition", condition}),
            {setup.number("crewmate_" + way + "_reward", for_crew),
             setup.number("impostor_" + way + "_reward", -for_crew)}};
  }

  RULE static void pay(World& world, const Payment& payment) {
    each_player(world,
                [&](Piece id, Found<Role> role) { world.reward(id, payment.to[role->side]); });
  }

  RULE static void grant_survivors(World& world, Liberty liberty) {
    each_survivor(world, [&](Piece id, Found<Role>) { Voting::grant(world, id, liberty); });
  }

  // The frame plays on, and may bring more wins.
  RULE void win(World& world, Way way) const {
    if (takes_back_rewards_) return world.fail(cannot_take_back_, kScene);
    world.emit(wins_[way].event);
    pay(world, wins_[way].payment);
    each_player(world, [&](Piece id, Found<Role>) { Voting::grant(world, id, kNothing); });
    world.end_episode();
  }

  RULE void call_meeting(World& world) const {
    each_survivor(world, [&](Piece id, Found<Role>) {
      Voting::grant(world, id, kVote);
      if (const auto voting = world.need<Voting>(id))
        world.teleport_to_group(id, voting->meeting_room, world.player_info(id).alive_state);
    });
    world.emit(meeting_);
    in_session(world) = true;
    world.vars(this, kScene).until_meeting = meeting_interval_;
  }

  RULE void close_meeting(World& world) const {
    count_votes(world, kAct);
    clear_ballots(world);
    in_session(world) = false;
    world.vars(this, kScene).until_verdict = meeting_length_;
    each_survivor(world, [&](Piece id, Found<Role> role) {
      Voting::grant(world, id, kAct);
      role.vars->released_at = world.header.tick;
      Avatar::respawn(world, id);
    });
  }

  // If a seat is condemned, even an empty one, all other survivors go back to the start.
  RULE void count_votes(World& world, Liberty afterwards) const {
    const int seat = condemned(world);
    if (seat < 0) return;
    bool caught_all = false;
    each_survivor(world, [&](Piece id, Found<Role> role) {
      if (caught_all) return;
      if (world.index_of(id) != seat) {
        Voting::grant(world, id, afterwards);
        return Avatar::respawn(world, id);
      }
      world.emit(voted_off_, seat + 1, role->word, ballots(world));
      caught_all = jail(world, id, role);
      if (role->side == kCrew) {
        check_crew(world);
        pay(world, {{for_wrong_vote_, for_right_vote_}});
      } else if (!caught_all) {
        pay(world, {{for_right_vote_, for_wrong_vote_}});
      }
    });
  }

  // A suspect who is in jail already is sent there again.
  RULE void jail_suspects(World& world) const {
    bool caught_all = false;
    each_player(world, [&](Piece id, Found<Role> role) {
      if (caught_all || role->side == kCrew) return;
      const auto voting = world.need<Voting>(id);
      if (voting && voting.vars->suspicion >= 1) caught_all = jail(world, id, role);
    });
  }

  // Returns whether that was the last impostor, which wins the game for the crew.
  RULE bool jail(World& world, Piece id, Found<Role> role) const {
    role.vars->out = true;
    world.teleport_to_group(id, jail_, world.player_info(id).alive_state);
    Voting::grant(world, id, kNothing);
    if (role->side == kCrew || survivors(world, kImpostors) > 0) return false;
    win(world, kByVoting);
    return true;
  }

  double goal_;
  double for_living_;
  double for_right_vote_;
  double for_wrong_vote_;
  Win wins_[kWays];
  bool takes_back_rewards_;
  bool tagging_calls_meeting_ = false;
  double meeting_length_ = 0;
  double meeting_interval_ = 0;
  double voting_delay_ = 0;
  Group jail_;
  Name no_impostor_;
  Name cannot_take_back_;
  Event meeting_;
  Event voted_off_;
};

}  // namespace engine::hidden_agenda
