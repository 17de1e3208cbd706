// Stamina: effort spends it, rest restores it, and a tired avatar pauses between its moves.
#pragma once

#include <algorithm>

#include "components/avatar.h"
#include "components/periodic_need.h"
#include "settings/amounts.h"

namespace engine {

// The controls whose use counts as effort.
class CostlyControls {
 public:
  explicit CostlyControls(Setup& setup) {
    std::vector<Control> controls;
    for (const std::string& name : setup.required("costlyActions").texts())
      controls.push_back(setup.control(name));
    controls_ = setup.keep(controls);
  }

  // To the Lua, a control that the avatar lacks is always in use.
  RULE int in_use(World& world, Piece avatar) const {
    const Player& player = world.player(avatar);
    int used = 0;
    for (const Control control : controls_)
      used += control.index < 0 || player.controls[control.index] != 0 ? 1 : 0;
    return used;
  }

 private:
  Span<const Control> controls_;
};

class Stamina : public Component {
 public:
  static constexpr const char* kName = "Stamina";
  static constexpr const char* kFraction = "getNormalizedValue()";
  enum Band : uint8_t { kRed, kYellow, kGreen, kFresh };
  struct Vars {
    double value;
    int efforts;  // Since it last lost a point.
    int paused_for;
    bool exerted;
    bool cannot_recover;
  };

  explicit Stamina(Setup& setup) : most_(setup.number("maxStamina")), costly_(setup) {
    const double fresh = amount_argument(setup, "amountInvisible");
    const double red = amount_argument(setup, "amountRed");
    const double yellow = amount_argument(setup, "amountYellow");
    const double green = amount_argument(setup, "amountGreen");
    if (most_ <= 0 || fresh + red + yellow + green - 1 != most_)
      setup.required("maxStamina").refuse("must be above 0, and 1 less than the four amounts");
    ends_[kRed] = red;
    ends_[kYellow] = red + yellow;
    ends_[kGreen] = red + yellow + green;

    Arguments build(setup.required("classConfig"));
    build.text("name");
    pauses_[kRed] = build.required("redFreezeTime").integer(0);
    pauses_[kYellow] = build.required("yellowFreezeTime").integer(0);
    pauses_[kGreen] = pauses_[kFresh] = build.required("greenFreezeTime").integer(0);
    const double rate = build.number("decrementRate", 1);
    if (rate <= 0 || rate > 1) build.required("decrementRate").refuse("must be above 0, up to 1");
    efforts_a_point_ = 1 / rate;
    build.finish();

    setup.updater({.priority = 4, .task = kSpend});
    setup.updater({.priority = 200, .task = kPause});
    setup.expose(kFraction, 0);
  }

  RULE void reset(World& world, Piece self) const {
    world.vars(this, self) = {most_, 0, 0, false, false};
  }

  RULE void on_state(World& world, Piece self, State before) const {
    if (before == world.player_info(self).wait_state && world.alive(self)) reset(world, self);
  }

  RULE void run(World& world, Piece self, int task) const {
    Vars& own = world.vars(this, self);
    if (own.paused_for > 0) {
      if (task == kPause) --own.paused_for;
    } else if (task == kSpend) {
      spend(own, costly_.in_use(world, self));
    } else if (own.exerted) {
      own.paused_for = pauses_[band(own)];
      Avatar::freeze(world, self, own.paused_for);
    }
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    *out = world.alive(self) ? world.vars(this, self).value / most_ : 0;
  }

  RULE Band band(const Vars& own) const {
    int band = kRed;
    for (const double end : ends_) band += own.value >= end ? 1 : 0;
    return static_cast<Band>(band);
  }

  RULE static void drain(World& world, Piece avatar, double amount) {
    if (const auto stamina = world.need<Stamina>(avatar))
      stamina.vars->value = larger(stamina.vars->value - amount, 0.0);
  }

 private:
  enum Task : uint8_t { kSpend, kPause };

  RULE void spend(Vars& own, int efforts) const {
    own.exerted = efforts > 0;
    if (!own.exerted && !own.cannot_recover) own.value = smaller(own.value + 1, most_);
    for (; efforts > 0; --efforts) {
      // A rate whose inverse is no whole number never costs a point.
      own.efforts = smaller(own.efforts, INT32_MAX - 1) + 1;
      if (own.efforts != efforts_a_point_) continue;
      own.value = larger(own.value - 1, 0.0);
      own.efforts = 0;
    }
  }

  double most_;
  CostlyControls costly_;
  double ends_[kFresh];  // The least value above each band.
  int pauses_[kFresh + 1];
  double efforts_a_point_;
};

struct StaminaObservation : Component {
  static constexpr const char* kName = "StaminaObservation";

  explicit StaminaObservation(Setup& setup) {
    setup.one_of("staminaComponent", {Stamina::kName});
    setup.require(Stamina::kName);
    setup.observe(setup.own_name("STAMINA"), Stamina::kName, Stamina::kFraction);
  }
};

// Hunger that has been left too long drains stamina.
class StaminaModulatedByNeed : public Component {
 public:
  static constexpr const char* kName = "StaminaModulatedByNeed";

  explicit StaminaModulatedByNeed(Setup& setup)
      : loss_(amount_argument(setup, "lossPerStepBeyondThreshold", 1)) {
    setup.one_of("needComponent", {PeriodicNeed::kName});
    setup.require(PeriodicNeed::kName);
    setup.require(Stamina::kName);
    setup.updater({.priority = 5});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    if (world.find<PeriodicNeed>(self)->urgency(world, self) >= 1)
      Stamina::drain(world, self, loss_);
  }

 private:
  double loss_;
};

class RewardForStaminaLevel : public Component {
 public:
  static constexpr const char* kName = "RewardForStaminaLevel";

  explicit RewardForStaminaLevel(Setup& setup) : reward_(setup.number("rewardValue", 0)) {
    setup.require(Stamina::kName);
    // The Lua cannot tell an empty list from none, so that too means red.
    std::vector<std::string> listed = setup.table("bands").texts();
    if (listed.empty()) listed = {"red"};
    for (int band = 0; const char* name : {"red", "yellow", "green", "invisible"})
      paid_[band++] = std::count(listed.begin(), listed.end(), name) > 0;
    setup.updater({.priority = 2});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    if (reward_ == 0) return;
    const auto stamina = world.find<Stamina>(self);
    if (paid_[stamina->band(*stamina.vars)]) world.reward(self, reward_);
  }

 private:
  double reward_;
  bool paid_[Stamina::kFresh + 1];
};

}  // namespace engine
