#include "settings/setup.h"

#include <algorithm>

#include "settings/compiler.h"

namespace engine {
namespace {

template <class T>
void add_once(std::vector<T>& list, const T& item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

}  // namespace

Setup::Setup(Compiler& compiler, KindDraft& kind, std::string component, const Value& arguments)
    : Arguments(arguments), compiler_(compiler), kind_(kind), component_(std::move(component)) {}

CompiledGame& Setup::compiled() const { return compiler_.out_; }
int Setup::players() const { return compiler_.players_; }
int Setup::objects() const { return static_cast<int>(compiler_.objects_.size()); }
int Setup::width() const { return compiler_.game_.width; }
int Setup::height() const { return compiler_.game_.height; }
bool Setup::torus() const { return compiler_.game_.torus; }

const Component* Setup::scene_component(uint32_t key) const {
  for (const Component* component : compiler_.kinds_[0]->components) {
    if (component->key == key) return component;
  }
  return nullptr;
}

bool Setup::goes_by(const std::string& other) {
  if (one_of("name", {component_, other}) == 1) component_ = other;
  return component_ == other;
}

bool Setup::has(const std::string& component) const {
  return std::count(kind_.component_names.begin(), kind_.component_names.end(), component) > 0;
}

void Setup::require(const std::string& component) const {
  if (!has(component)) refuse("needs a " + component + " beside it");
}

void Setup::require_earlier(const std::string& component) const {
  const std::vector<std::string>& names = kind_.component_names;
  if (std::find(names.begin(), names.end(), component) >
      std::find(names.begin(), names.end(), component_)) {
    refuse("must be listed after " + component);
  }
}

void Setup::require_once() const {
  const std::vector<std::string>& names = kind_.component_names;
  if (std::count(names.begin(), names.end(), component_) > 1) refuse("is listed twice");
}

void Setup::require_scene() const {
  if (kind_.number != 0) refuse("belongs in the scene");
}

const Value& Setup::only(const std::string& component) const {
  require(component);
  const std::vector<std::string>& names = kind_.component_names;
  if (std::count(names.begin(), names.end(), component) > 1)
    refuse("needs just one " + component + " in its object");
  const auto place = std::find(names.begin(), names.end(), component) - names.begin();
  return kind_.config->at("components").list()[place]->table_or_empty("kwargs");
}

bool Setup::is_passive() const {
  const auto has_rules = [](const std::string& component) {
    return component != "StateManager" && component != "Transform" && component != "Appearance";
  };
  std::set<std::string> layers;
  for (const State state : states()) {
    if (compiler_.states_[state].info.contact != kNoName) return false;
    layers.insert(compiler_.states_[state].layer);
  }
  layers.erase("");
  return layers.size() <= 1 && std::ranges::count_if(kind_.component_names, has_rules) == 1;
}

const AvatarSpec& Setup::avatar() const {
  if (!kind_.avatar) refuse("belongs on an avatar");
  return *kind_.avatar;
}

std::string Setup::object_id() const {
  if (kind_.listed_as == 0) refuse("cannot be on the map");
  return "OID_" + kind_.name + "_" + std::to_string(kind_.listed_as);
}

const std::string& Setup::object_name() const { return kind_.name; }

std::vector<State> Setup::states() const {
  std::vector<State> all(kind_.kind.state_count);
  for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<State>(kind_.kind.first_state + i);
  return all;
}

State Setup::initial_state() const { return kind_.kind.initial_state; }

std::string Setup::state_text(State state) const {
  if (state >= kLackingState) return compiler_.lacking_states_.texts()[state - kLackingState];
  return compiler_.names_.texts()[compiler_.states_[state].info.name];
}

Name Setup::name(const std::string& text) { return compiler_.names_.add(text); }
State Setup::state(const std::string& text) { return compiler_.state_of(kind_, text); }
Group Setup::group(const std::string& text) {
  return static_cast<Group>(compiler_.groups_.add(text));
}
LayerName Setup::layer(const std::string& text) { return {compiler_.layer_names_.add(text)}; }
Hit Setup::hit(const std::string& text) { return static_cast<Hit>(compiler_.hit_names_.add(text)); }

Control Setup::control(const std::string& text) const {
  const int index = compiler_.controls_.find(text);
  const std::vector<int>& own = avatar().controls;
  return {std::count(own.begin(), own.end(), index) > 0 ? index : -1};
}

Event Setup::event(const std::string& name, std::vector<EventPart> parts) {
  std::vector<EventType>& events = compiled().events;
  EventType type{name, std::move(parts)};
  const auto index = std::find(events.begin(), events.end(), type) - events.begin();
  if (index == std::ssize(events)) events.push_back(std::move(type));
  return {static_cast<int>(index)};
}

Event Setup::number_event(const std::string& name, const std::vector<const char*>& fields) {
  std::vector<EventPart> parts = {"dict"};
  for (const char* field : fields) parts.insert(parts.end(), {field, number_part()});
  return event(name, std::move(parts));
}

void Setup::expect_event_floods() { compiler_.has_event_floods_ = true; }

void Setup::updater(const Updater& updater) {
  require("StateManager");
  UpdaterDraft draft{{-updater.priority, updater.group}, updater, kind_.components.size()};
  if (updater.states.empty()) draft.updater.states = states();
  if (updater.group.empty()) {
    draft.key.second = "UPDATER_GRP__" + component_ + "_Updater#" + std::to_string(own_groups_++);
  }
  for (const State state : draft.updater.states) {
    if (state >= kLackingState) refuse("needs the state '" + state_text(state) + "'");
    if (updater.group.empty()) compiler_.states_[state].groups.insert(draft.key.second);
  }
  group(draft.key.second);
  kind_.updaters.push_back(std::move(draft));
}

Beam Setup::beam(const std::string& hit, const std::string& layer, const std::string& sprite,
                 int length, int radius, bool drawn) {
  if (kind_.listed_as == 0) refuse("fires a beam, so it cannot be on the map");
  check_limit(length, limit::kBeamLength, "cells in a beam's length");
  length = std::max(length, 0);
  radius = std::clamp(radius, 0, length);
  const Beam beam{this->hit(hit), static_cast<int16_t>(length), static_cast<int16_t>(radius)};
  HitDraft& look = compiler_.hits_[beam.hit];
  look = {layer, static_cast<Sprite>(compiler_.sprites_.add(sprite)),
          look.has_length || length > 0};
  compiler_.marks_ += (2LL * radius + 1) * length;
  std::vector<std::string>& order = compiler_.render_order_;
  if (drawn && std::count(order.begin(), order.end(), layer) == 0) order.push_back(layer);
  return beam;
}

void Setup::draw_below(const std::string& layer, const std::string& above) {
  std::vector<std::string>& order = compiler_.render_order_;
  if (std::count(order.begin(), order.end(), layer) == 0)
    order.insert(std::find(order.begin(), order.end(), above), layer);
}
void Setup::raise_layer(const std::string& layer) { compiler_.render_order_.push_back(layer); }

uint32_t Setup::reserve_bytes(size_t bytes) { return compiler_.reserve(bytes); }

void Setup::declare_sprite(const std::string& sprite) { compiler_.sprites_.add(sprite); }

void Setup::paint_colour(const std::string& sprite, Colour colour) {
  const Image image = plain_image(colour, compiler_.sprite_size_);
  for (int facing = 0; facing < 4; ++facing) compiler_.paint(kind_, {sprite, facing, image});
}

void Setup::paint_shape(const std::string& sprite, const Value& text, const Value& palette,
                        bool turns) {
  Image image = shape_image(text, palette, compiler_.sprite_size_);
  for (int facing = 0; facing < 4; ++facing) {
    compiler_.paint(kind_, {sprite, facing, image, turns});
    if (turns) image = turned_right(image, compiler_.sprite_size_);
  }
}

void Setup::paint_side(const std::string& sprite, int facing, const Value& text,
                       const Value& palette) {
  compiler_.paint(kind_, {sprite, facing, shape_image(text, palette, compiler_.sprite_size_)});
}

void Setup::expose(const std::string& variable, int number, Shape shape, Dtype dtype) {
  // Of two components with one name, the Lua reads the first.
  kind_.variables.try_emplace(component_ + "." + variable,
                              Variable{kind_.components.size(), number, std::move(shape), dtype});
}

void Setup::observe(const std::string& name, const std::string& component,
                    const std::string& variable, Shape shape, Dtype dtype,
                    std::optional<int> index) {
  if (kind_.listed_as == 0) refuse("makes an observation, so it cannot be on the map");
  WantedObservation& wanted = kind_.observations.emplace_back();
  wanted.observation.name = name;
  wanted.observation.shape = std::move(shape);
  wanted.observation.dtype = dtype;
  wanted.variable = component + "." + variable;
  wanted.index = index;
}

void Setup::observe_own(const std::string& name, int number, const Shape& shape, Dtype dtype) {
  expose("own " + name, number, shape, dtype);
  observe(own_name(name), component_, "own " + name, shape, dtype);
}

std::string Setup::own_name(const std::string& observation) const {
  return std::to_string(avatar().index + 1) + "." + observation;
}

int Setup::kind_number() const { return kind_.number; }

LayerName Setup::required_layer(const std::string& text) {
  compiler_.required_layers_.insert(text);
  return layer(text);
}

Hit Setup::required_hit(const std::string& text) {
  return *compiler_.required_hits_.insert(hit(text)).first;
}

Control Setup::add_action(const std::string& text) {
  std::vector<std::string>& added = compiled().additions.actions;
  if (const Control known = control(text); known.index >= 0) {
    if (std::ranges::count(added, text) == 0)
      refuse("adds the action '" + text + "', which the game has");
    return known;
  }
  add_once(added, text);
  const int index = compiler_.controls_.add(text);
  kind_.avatar->controls.push_back(index);  // NOLINT(bugprone-unchecked-optional-access)
  compiled().control_ranges.push_back({avatar().index, index, 0, 1});
  return {index};
}

Event Setup::add_event(const std::string& name, const std::vector<const char*>& fields) {
  for (const char* field : fields) add_once(compiled().additions.event_fields, {name, field});
  return number_event(name, fields);
}

void Setup::add_observation(const std::string& name, int number, const Shape& shape) {
  if (kind_.number != 0) {
    if (!kind_.avatar) refuse("makes an observation, so it belongs on the avatars or the scene");
    add_once(compiled().additions.observations, name);
    return observe_own(name, number, shape);
  }
  add_once(compiled().additions.observations, "WORLD." + name);
  expose("own " + name, number, shape);
  observe("WORLD." + name, component_, "own " + name, shape);
}

}  // namespace engine
