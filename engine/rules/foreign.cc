#include "rules/foreign.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include "settings/setup.h"

namespace engine {
namespace {

// In the order of `Misuse`. The component's name follows.
constexpr std::array kMisuseWords = {
    "A piece that is not in this episode, such as kNoPiece, was used by the rule",
    "A player's index was out of range in the rule",
    "An object that is no avatar was used as one by the rule",
    "A state, name or other handle that this game's Setup did not give was used by the rule",
    "An object was given the state of another kind, and not set_state_named, by the rule",
    "The variables of an object without that component were asked for by the rule",
    "An index or a count was out of range in the rule",
    "A point off the map was teleported to by the rule",
    "A group that no state lists was asked for by the rule",
    "An event was emitted with another number of values than it has fields by the rule",
    "A C++ exception was thrown by the rule",
};
static_assert(kMisuseWords.size() == kMisuses);

class Answers final : public ForeignSetup {
 public:
  Answers(const ForeignType& type, Setup& setup) : type_(type), setup_(setup) {}

  bool failed() const override { return refusal.has_value(); }
  void refuse(const char* problem) override {
    guarded([&] { setup_.refuse(problem); });
  }
  uint32_t stamp() const override { return setup_.stamp(); }
  int players() const override { return setup_.players(); }
  void* allocate(size_t bytes) override {
    return guarded([&] { return setup_.allocate(bytes); });
  }

  bool has(const char* key) override {
    return guarded([&] { return setup_.optional(key) != nullptr; });
  }
  double number(const char* key) override {
    return guarded([&] { return setup_.number(key); });
  }
  int integer(const char* key) override {
    return guarded([&] { return setup_.integer(key); });
  }
  bool flag(const char* key) override {
    return guarded([&] { return setup_.flag(key); });
  }
  const char* text(const char* key) override {
    return guarded([&] { return setup_.text(key).c_str(); });
  }
  int count(const char* key) override {
    return guarded([&] { return static_cast<int>(setup_.table(key).numbers().size()); });
  }
  double item(const char* key, int index) override {
    return guarded([&] { return setup_.table(key).at(std::to_string(index + 1)).number(); });
  }

  int name(const char* text) override {
    return guarded([&] { return setup_.name(text); });
  }
  int state(const char* text) override {
    return guarded([&] {
      const State state = setup_.state(text);
      if (state >= kLackingState) setup_.refuse(std::string("needs the state '") + text + "'");
      return int{state};
    });
  }
  int layer(const char* text) override {
    return guarded([&] { return setup_.required_layer(text).index; });
  }
  int group(const char* text) override {
    return guarded([&] { return int{setup_.group(text)}; });
  }
  int hit(const char* text) override {
    return guarded([&] { return int{setup_.required_hit(text)}; });
  }
  int control(const char* text) override {
    return guarded([&] {
      const int index = setup_.control(text).index;
      if (index < 0) setup_.refuse(std::string("needs the control '") + text + "'");
      return index;
    });
  }

  int action(const char* text) override {
    return guarded([&] { return setup_.add_action(checked_name(text)).index; });
  }
  void beam(const char* hit, int length, int radius, const uint8_t* rgba, Beam* out) override {
    guarded([&] {
      const std::string own = checked_name(hit);
      *out = setup_.beam(own, "beam " + own, own, length, radius);
      setup_.paint_colour(own, {rgba[0], rgba[1], rgba[2], rgba[3]});
    });
  }
  int event(const char* text, Span<const char* const> fields) override {
    return guarded(
        [&] { return setup_.add_event(checked_name(text), {fields.begin(), fields.end()}).index; });
  }
  void observe(const char* text, int variable, int size) override {
    guarded([&] {
      if (type_.read == nullptr) setup_.refuse("makes an observation, so it needs the hook `read`");
      if (variable < 0 || variable >= Foreign::kVariables || size < 0 ||
          size >= Foreign::kVariables)
        setup_.refuse("has an observation whose variable or size is not from 0 to 32,767");
      setup_.add_observation(checked_name(text), variable + Foreign::kVariables * std::max(size, 1),
                             size == 0 ? Shape{} : Shape{size});
    });
  }
  void updater(const Schedule& schedule) override {
    guarded([&] {
      if (type_.run == nullptr) setup_.refuse("has an updater, so it needs the hook `run`");
      if (!(schedule.probability >= 0 && schedule.probability <= 1))
        setup_.refuse("has an updater whose probability is not from 0 to 1");
      const std::vector<State> own = setup_.states();
      for (const int state : schedule.states) {
        if (state < own.front() || state > own.back())
          setup_.refuse("has an updater for a state that is not its own");
      }
      setup_.updater({std::clamp(schedule.priority, -Value::kLargest, Value::kLargest),
                      {schedule.states.begin(), schedule.states.end()},
                      schedule.probability,
                      schedule.min_age,
                      schedule.group,
                      schedule.task});
    });
  }

  std::optional<std::string> refusal;

 private:
  template <class Call>
  auto guarded(Call call) -> decltype(call()) {
    try {
      if (!failed()) return call();
    } catch (const std::exception& error) {
      refusal = error.what();
    }
    return decltype(call())();
  }

  // Such names become keys of a TensorDict.
  std::string checked_name(const std::string& text) const {
    const auto fits = [](unsigned char each) { return std::isalnum(each) != 0 || each == '_'; };
    if (text.empty() || text[0] == '_' || !std::ranges::all_of(text, fits))
      setup_.refuse("names something '" + text + "': use letters, digits and inner underscores");
    return text;
  }

  const ForeignType& type_;
  Setup& setup_;
};

}  // namespace

Foreign* build_foreign(const ForeignType& type, Setup& setup) {
  Answers answers(type, setup);
  ForeignComponent* const made = type.build(answers);
  if (answers.refusal) throw Refusal(*answers.refusal);
  auto* const stand_in = new (setup.allocate(sizeof(Foreign))) Foreign(setup);
  std::vector<Name> misuses;
  misuses.reserve(kMisuses);
  for (const char* words : kMisuseWords) misuses.push_back(setup.name(words));
  *made = {&type, stand_in, setup.keep(misuses).data, setup.name(type.name), setup.kind_number()};
  stand_in->made = made;
  const auto bit = [](auto hook, Hook place) { return hook == nullptr ? 0U : 1U << place; };
  stand_in->hooks = bit(type.start, kPostStart) | bit(type.update, kUpdate) |
                    bit(type.on_enter, kEnter) | bit(type.on_exit, kExit) | bit(type.on_hit, kHit) |
                    bit(type.on_state, kStateChange);
  return stand_in;
}

}  // namespace engine
