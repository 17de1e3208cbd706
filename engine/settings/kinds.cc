// Compiles one kind of object: its states, its avatar if it is one, and its components.
#include <algorithm>
#include <numeric>

#include "levels/level.h"
#include "rules/foreign.h"
#include "settings/compiler.h"

namespace engine {
namespace {

// The Lua passes over a layer, sprite or contact that is not text.
std::string text_or_nothing(const Value& table, std::string_view key) {
  const Value* value = table.find(key);
  return value != nullptr && value->is_text() ? value->text() : "";
}

// A component may repeat its own name among its arguments, but not take another.
void check_name(Arguments& arguments, const std::string& name) { arguments.one_of("name", {name}); }

}  // namespace

void Compiler::build_kind(KindDraft& kind) {
  std::vector<const Value*> arguments;
  for (const Value* entry : kind.config->table_or_empty("components").list()) {
    arguments.push_back(&entry->table_or_empty("kwargs"));
  }
  const std::vector<std::string>& names = kind.component_names;
  const auto only = [&](const std::string& name) -> const Value* {
    if (std::count(names.begin(), names.end(), name) > 1)
      kind.config->refuse("has " + name + " twice");
    const auto found = std::find(names.begin(), names.end(), name);
    return found == names.end() ? nullptr : arguments[found - names.begin()];
  };
  read_states(kind, only("StateManager"));
  read_transform(kind, only("Transform"));
  if (const Value* avatar = only("Avatar")) read_avatar(kind, *avatar);

  std::vector<size_t> by_name(names.size());
  std::iota(by_name.begin(), by_name.end(), 0);
  std::sort(by_name.begin(), by_name.end(),
            [&](size_t a, size_t b) { return std::tie(names[a], a) < std::tie(names[b], b); });
  kind.listed_components.resize(names.size());
  for (const size_t listed : by_name) {
    if (names[listed] != "StateManager" && names[listed] != "Transform") {
      build_component(kind, listed, *arguments[listed]);
    }
  }
  std::erase(kind.listed_components, nullptr);
}

void Compiler::build_component(KindDraft& kind, size_t listed, const Value& arguments) {
  const std::string& name = kind.component_names[listed];
  const auto* const listed_rule = std::ranges::find(rules_, name, &ForeignType::name);
  const ForeignType* const rule = listed_rule == rules_.end() ? nullptr : *listed_rule;
  const auto type = std::ranges::find(level_.components, rule == nullptr ? name : Foreign::kName,
                                      &ComponentType::name);
  if (type == level_.components.end() || name == Foreign::kName) {
    throw Refusal("the component " + name + " of '" + kind.name + "' is unknown");
  }
  Setup setup(*this, kind, name, arguments);
  Component* component = nullptr;
  try {
    component = rule == nullptr ? type->build(setup) : build_foreign(*rule, setup);
    check_name(setup, setup.component_name());
    setup.finish();
  } catch (const Refusal& refusal) {
    throw Refusal("in the component " + name + " of '" + kind.name + "', " + refusal.what());
  }
  component->key = hash_name(type->name);
  component->type = static_cast<int>(type - level_.components.begin());
  component->vars_offset = kind.vars_size;
  if (rule == nullptr) component->hooks = type->hooks;
  if (rule != nullptr) game_.foreign_hooks |= component->hooks;
  const uint32_t vars_size = rule == nullptr ? type->vars_size : rule->vars_size;
  check_limit(0LL + kind.vars_size + vars_size, limit::kWorldBytes, "or more bytes of state");
  kind.vars_size += (vars_size + 7) / 8 * 8;
  kind.components.push_back(component);
  kind.listed_components[listed] = component;
}

void Compiler::read_states(KindDraft& kind, const Value* manager) {
  kind.kind.first_state = static_cast<State>(states_.size());
  std::set<std::string> seen;
  const auto add = [&](const std::string& name) -> StateDraft& {
    if (!seen.insert(name).second) kind.config->refuse("has the state '" + name + "' twice");
    check_limit(std::ssize(states_) + 1, limit::kStates, "or more states");
    StateDraft& state = states_.emplace_back();
    state.info.name = names_.add(name);
    state.info.kind = static_cast<uint16_t>(kind.number);
    ++kind.kind.state_count;
    return state;
  };
  if (manager == nullptr) {
    add("scene");
    kind.kind.initial_state = kind.kind.first_state;
    return;
  }
  Arguments arguments(*manager);
  check_name(arguments, "StateManager");
  for (const Value* config : arguments.table("stateConfigs").list()) {
    StateDraft& state = add(config->at("state").text());
    state.layer = text_or_nothing(*config, "layer");
    for (const std::string& group : config->table_or_empty("groups").texts())
      state.groups.insert(group);
    if (const std::string sprite = text_or_nothing(*config, "sprite"); !sprite.empty()) {
      state.info.sprite = static_cast<Sprite>(sprites_.add(sprite));
    }
    if (const std::string contact = text_or_nothing(*config, "contact"); !contact.empty()) {
      state.info.contact = names_.add(contact);
    }
  }
  kind.kind.initial_state = state_of(kind, arguments.text("initialState"));
  if (kind.kind.initial_state >= kLackingState) manager->refuse("does not list its initialState");
  arguments.finish();
}

State Compiler::state_of(const KindDraft& kind, const std::string& text) {
  const Name name = names_.add(text);
  for (int i = 0; i < kind.kind.state_count; ++i) {
    const auto state = static_cast<State>(kind.kind.first_state + i);
    if (states_[state].info.name == name) return state;
  }
  return static_cast<State>(kLackingState + lacking_states_.add(text));
}

void Compiler::read_transform(KindDraft& kind, const Value* transform) const {
  if (transform == nullptr) {
    if (kind.listed_as == 0) kind.config->refuse("has no Transform");
    return;
  }
  Arguments arguments(*transform);
  check_name(arguments, "Transform");
  const Value* position = arguments.optional("position");
  const int facing = arguments.one_of("orientation", {"N", "E", "S", "W"});
  if (kind.listed_as != 0) {  // The map overrides both.
    kind.site.facing = static_cast<uint8_t>(facing);
    if (position != nullptr) {
      kind.site.x = static_cast<int16_t>(position->at("1").integer(0, game_.width - 1));
      kind.site.y = static_cast<int16_t>(position->at("2").integer(0, game_.height - 1));
    }
  }
  arguments.finish();
}

void Compiler::read_avatar(KindDraft& kind, const Value& arguments) {
  Arguments given(arguments);
  check_name(given, "Avatar");
  AvatarSpec& avatar = kind.avatar.emplace();
  avatar.index = given.required("index").integer(1, players_) - 1;
  avatar.alive_state = state_of(kind, given.text("aliveState"));
  avatar.wait_state = state_of(kind, given.text("waitState"));
  avatar.speed = given.probability("speed", 1);
  avatar.absolute_moves = given.flag("useAbsoluteCoordinates", false);
  std::vector<std::string> live_states = given.table("additionalLiveStates").texts();
  live_states.push_back(given.text("aliveState"));
  for (const std::string& text : live_states) {
    if (const State state = state_of(kind, text); state < kLackingState)
      states_[state].info.alive = true;
  }

  PlayerInfo& info = player_infos_[avatar.index];
  if (info.piece != kScene) arguments.refuse("repeats another avatar's index");
  info.piece = kind.pieces[0];
  info.alive_state = avatar.alive_state;
  info.wait_state = avatar.wait_state;
  info.first_spawn_group = static_cast<Group>(groups_.add(given.text("spawnGroup")));
  const std::string later = given.text("postInitialSpawnGroup", "_DEFAULT");
  info.spawn_group =
      later == "_DEFAULT" ? info.first_spawn_group : static_cast<Group>(groups_.add(later));
  info.paid_while_waiting = !given.flag("skipWaitStateRewards", true);
  info.faces_at_random = given.flag("randomizeInitialOrientation", true);
  kind.site.player = static_cast<int8_t>(avatar.index);

  read_controls(avatar, given);
  read_view(kind, avatar, given);
  given.finish();
}

void Compiler::read_controls(AvatarSpec& avatar, Arguments& arguments) {
  static const Value usual_spec = Value::parse(
      "move.default\0370\036move.min\0370\036move.max\0374\036"
      "turn.default\0370\036turn.min\037-1\036turn.max\0371\036");
  const Value* order = arguments.optional("actionOrder");
  const Value* given_spec = arguments.optional("actionSpec");
  avatar.defaults.resize(limit::kControls);
  for (const std::string& name :
       order == nullptr ? std::vector<std::string>{"move", "turn"} : order->texts()) {
    const Value& spec = (given_spec == nullptr ? usual_spec : *given_spec).at(name);
    const auto bound = [&](const char* key) { return spec.at(key).integer(INT8_MIN, INT8_MAX); };
    const int control = controls_.add(name);
    avatar.controls.push_back(control);
    avatar.defaults[control] = static_cast<int8_t>(bound("default"));
    out_.control_ranges.push_back({avatar.index, control, bound("min"), bound("max")});
  }
  if (avatar.controls.empty()) arguments.refuse("has no controls");
}

void Compiler::read_view(KindDraft& kind, AvatarSpec& avatar, Arguments& arguments) {
  const Value& window = arguments.required("view");
  const auto reach = [&](const char* side) {
    return window.at(side).integer(0, limit::kViewReach);
  };
  avatar.sight = {reach("left"), reach("right"), reach("forward"), reach("backward")};
  const auto [left, right, forward, backward] = avatar.sight;
  const int widest = std::max({left, right, forward, backward});
  View view{avatar.sight, avatar.sight, kind.pieces[0]};
  if (window.at("centered").flag()) view.frame = {widest, widest, widest, widest};
  views_.push_back(
      {std::to_string(avatar.index + 1) + ".RGB", view, &arguments.table("spriteMap")});
}

}  // namespace engine
