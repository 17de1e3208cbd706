#include "settings/compiler.h"

#include <algorithm>

#include "levels/level.h"
#include "views/places.h"

namespace engine {
namespace {

// In the order of `BuiltinName`.
constexpr std::array kBuiltinNames = {
    "avatar",
    "There is no state",
    "There is no component",
    "No state is in the group",
    "Two objects start in one cell and layer, the second in the state",
    "Insufficient spawn points in the group",
    "A rule needs an object that is not there, such as an avatar that is still being placed",
    "A rule needs an avatar, and met another object",
    "A move or a turn has no direction for that control's value",
    "An object cannot be teleported into a state with no layer, such as",
    "Too many changes are waiting for a free cell, which is a limit of the native engine",
    "One frame has too many beams, which is a limit of the native engine",
    "Too many objects are attached to one avatar, which is a limit of the native engine",
    "An object has drifted too far off the map, which is a limit of the native engine",
};
static_assert(kBuiltinNames.size() == kTooFarOut + 1);

bool is_avatar(const KindDraft& kind) {
  return std::count(kind.component_names.begin(), kind.component_names.end(), "Avatar") > 0;
}

}  // namespace

int Catalogue::add(const std::string& text) {
  const auto [entry, is_new] = numbers_.try_emplace(text, size());
  if (is_new) {
    texts_.push_back(text);
    check_limit(size(), most_, "or more " + what_);
  }
  return entry->second;
}

int Catalogue::find(const std::string& text) const {
  const auto entry = numbers_.find(text);
  return entry == numbers_.end() ? -1 : entry->second;
}

std::shared_ptr<CompiledGame> CompiledGame::compile(const std::string& level,
                                                    std::string_view settings, ForeignTypes rules) {
  const auto found = levels().find(level);
  if (found == levels().end()) throw Refusal("the level '" + level + "' is unknown");
  auto compiled = std::make_shared<CompiledGame>();
  uint32_t& stamp = compiled->game.stamp;
  // Only a user's rules read it, and hashing every seed's settings would slow `coins`.
  if (rules.size > 0) stamp = hash_name(std::string(settings).c_str()) | 1;
  Compiler(found->second, rules, *compiled).compile(Value::parse(settings));
  return compiled;
}

Compiler::Compiler(const Level& level, ForeignTypes rules, CompiledGame& compiled)
    : level_(level),
      rules_(rules),
      out_(compiled),
      game_(compiled.game),
      render_order_{"logic",         "alternateLogic", "background",  "lowerPhysical",
                    "upperPhysical", "overlay",        "superOverlay"} {
  out_.level = &level;
  for (const char* name : kBuiltinNames) names_.add(name);
  sprites_.add("OutOfBounds");
  sprites_.add("OutOfView");
}

void Compiler::compile(const Value& settings) {
  Arguments top(settings);
  players_ = top.integer("numPlayers", 1);
  check_limit(players_, limit::kPlayers, "players");
  sprite_size_ = top.optional("spriteSize") == nullptr ? level_.options.sprite_size
                                                       : top.positive("spriteSize");
  check_limit(sprite_size_, limit::kSpriteSize, "pixels on a sprite's side");
  out_.has_frame_limit = top.optional("maxEpisodeLengthFrames") != nullptr;
  game_.frame_limit = top.number("maxEpisodeLengthFrames", level_.options.frame_limit);
  game_.torus = top.optional("topology") == nullptr
                    ? level_.options.torus
                    : top.one_of("topology", {"BOUNDED", "TORUS"}) == 1;
  const Value& simulation = top.required("simulation");
  top.finish();

  list_objects(simulation);
  order_pieces();
  for (const auto& kind : kinds_) build_kind(*kind);
  for (const auto& [layer, above] : level_.options.layers) {
    render_order_.insert(std::find(render_order_.begin(), render_order_.end(), above), layer);
  }
  check_required();
  link_layers();
  link_updaters();
  link_groups();
  link_objects();
  link_looks();
  link_observations();
  lay_out_world();
  out_.names = names_.texts();
  out_.controls = controls_.texts();
}

KindDraft& Compiler::add_kind(const Value& config, int listed_as) {
  KindDraft& kind = *kinds_.emplace_back(std::make_unique<KindDraft>());
  kind.config = &config;
  kind.number = static_cast<int>(kinds_.size()) - 1;
  kind.listed_as = listed_as;
  kind.name = listed_as == 1 ? "scene" : "";
  if (const Value* name = config.find("name")) kind.name = name->text();
  kind.kind.name = names_.add(kind.name);
  for (const Value* entry : config.table_or_empty("components").list()) {
    kind.component_names.push_back(entry->at("component").text());
  }
  if (listed_as <= 1 && is_avatar(kind)) config.refuse("is an avatar, but not in gameObjects");
  return kind;
}

void Compiler::list_objects(const Value& simulation) {
  Arguments given(simulation);
  if (given.flag("buildAvatars", false))
    given.refuse("has the Lua build the avatars (buildAvatars)");
  given.optional("playerPalettes");  // Python has painted the avatars with them.
  map_ =
      read_map(given.required("map"), given.table("charPrefabMap"), given.table("prefabs"), out_);
  game_.width = map_.width;
  game_.height = map_.height;
  const View::Reach whole{0, map_.width - 1, 0, map_.height - 1};
  views_.push_back({"WORLD.RGB", {whole, whole}, &given.table("worldSpriteMap")});

  std::vector<const Value*> listed = given.table("gameObjects").list();
  listed.insert(listed.begin(), &given.table("scene"));
  given.finish();
  check_limit(std::ssize(listed) + std::ssize(map_.placements), limit::kObjects, "objects");
  for (const Value* config : listed) {
    Arguments known(*config);
    known.optional("name");
    known.optional("components");
    known.finish();
    objects_.push_back({&add_kind(*config, static_cast<int>(kinds_.size()) + 1), {}});
  }
  std::map<const Value*, KindDraft*> prefabs;
  for (const Placement& placement : map_.placements) {
    KindDraft*& kind = prefabs[placement.prefab];
    if (kind == nullptr) kind = &add_kind(*placement.prefab, 0);
    objects_.push_back({kind, placement.position, placement.branch});
  }
}

// Pieces are created in the objects' order, but avatars last, sorted by their ids as text.
void Compiler::order_pieces() {
  std::map<std::string, ObjectDraft*> avatars;
  Piece next = 0;
  for (ObjectDraft& object : objects_) {
    if (is_avatar(*object.kind)) {
      avatars[object.kind->name + "_" + std::to_string(object.kind->listed_as)] = &object;
    } else {
      object.piece = next++;
    }
  }
  if (std::ssize(avatars) != players_ || players_ == 0) {
    throw Refusal("the game has " + std::to_string(players_) + " players, but " +
                  std::to_string(avatars.size()) + " avatar objects instead");
  }
  for (const auto& avatar : avatars) avatar.second->piece = next++;
  player_infos_.resize(players_);
  for (int index = 0; const ObjectDraft& object : objects_) {
    object.kind->pieces.push_back(object.piece);
    (object.branch == 0 ? object.kind->last_certain : object.kind->last_optional) = index++;
  }
}

void Compiler::check_required() const {
  for (const std::string& layer : required_layers_) {
    if (std::ranges::find(states_, layer, &StateDraft::layer) == states_.end() &&
        std::ranges::find(render_order_, layer) == render_order_.end())
      throw Refusal("a rule needs the layer '" + layer + "', which the game lacks");
  }
  for (const Hit hit : required_hits_) {
    if (!hits_.contains(hit))
      throw Refusal("a rule needs the beam '" + hit_names_.texts()[hit] + "', which nothing fires");
  }
}

// Drawn layers come first, then the others by name. Contacts and hits go through them in order.
void Compiler::link_layers() {
  std::set<std::string> unplaced;
  for (const StateDraft& state : states_) unplaced.insert(state.layer);
  unplaced.erase("");
  Catalogue layers("layers", limit::kLayers);
  check_limit(std::ssize(render_order_), limit::kLayers, "layers");
  // A layer that is listed twice is drawn in its last place.
  const auto depth_of = [&](const std::string& layer) {
    const auto found = std::find(render_order_.rbegin(), render_order_.rend(), layer);
    return found == render_order_.rend() ? kHidden
                                         : static_cast<int>(render_order_.rend() - found) - 1;
  };
  for (int depth = 0; const std::string& layer : render_order_) {
    if (depth_of(layer) != depth++ || unplaced.erase(layer) == 0) continue;
    layers.add(layer);
    out_.depths.of_layer.push_back(depth_of(layer));
  }
  out_.depths.drawn_layers = layers.size();
  for (const std::string& layer : unplaced) layers.add(layer);
  game_.layer_count = layers.size();

  std::set<Layer> with_contact;
  for (StateDraft& state : states_) {
    state.info.layer = static_cast<Layer>(layers.find(state.layer));
    if (state.info.layer != kNoLayer && state.info.contact != kNoName)
      with_contact.insert(state.info.layer);
  }
  game_.contact_layers = out_.keep(std::vector(with_contact.begin(), with_contact.end()));
  std::vector<Layer> named;
  for (const std::string& layer : layer_names_.texts())
    named.push_back(static_cast<Layer>(layers.find(layer)));
  game_.named_layers = out_.keep(named);
  out_.depths.of_hit.resize(hit_names_.size());
  for (const auto& [hit, look] : hits_)
    out_.depths.of_hit[hit] = {depth_of(look.layer), look.sprite};
}

void Compiler::link_updaters() {
  std::map<UpdaterKey, int> order;
  for (const auto& kind : kinds_) {
    for (const UpdaterDraft& draft : kind->updaters) order[draft.key] = 0;
  }
  check_limit(std::ssize(order), limit::kUpdaters, "updaters");
  for (auto& entry : order) entry.second = game_.updater_count++;

  std::vector<uint16_t> task_of(order.size() * states_.size());
  std::vector<Task> tasks(1);
  std::vector<Schedule> schedules;
  for (const auto& kind : kinds_) {
    std::vector<int> own;
    for (const auto& [key, updater, component] : kind->updaters) {
      const int number = order[key];
      uint16_t* row = &task_of[number * states_.size()];
      // An updater is dropped if an earlier one of its name has all its states.
      if (std::all_of(updater.states.begin(), updater.states.end(),
                      [&](State s) { return row[s] != 0; }))
        continue;
      check_limit(std::ssize(tasks), UINT16_MAX, "or more updaters in all its objects");
      for (const State state : updater.states) row[state] = static_cast<uint16_t>(tasks.size());
      tasks.push_back({kind->components[component], updater.task});
      own.push_back(static_cast<int>(schedules.size()));
      const double chance = updater.probability;
      schedules.push_back({number, static_cast<Group>(groups_.find(key.second)), updater.min_age,
                           chance, chance > 0 && chance < 1 ? Binomial(chance) : Binomial()});
    }
    kind->kind.schedules = out_.keep(own);
  }
  game_.task_of = out_.keep(task_of);
  game_.tasks = out_.keep(tasks);
  game_.schedules = out_.keep(schedules);
}

void Compiler::link_groups() {
  std::map<std::vector<Group>, uint16_t> numbers;
  std::vector<Span<const Group>> sets;
  std::vector<std::set<int>> kinds_in(groups_.size());
  for (StateDraft& state : states_) {
    std::vector<Group> used;
    for (const std::string& text : state.groups) {
      const int group = groups_.find(text);
      if (group < 0) continue;
      used.push_back(static_cast<Group>(group));
      kinds_in[group].insert(state.info.kind);
    }
    const auto [entry, is_new] = numbers.try_emplace(used, sets.size());
    if (is_new) sets.push_back(out_.keep(used));
    state.info.group_set = entry->second;
  }
  game_.group_sets = out_.keep(sets);

  std::vector<GroupInfo> groups;
  for (int group = 0; group < groups_.size(); ++group) {
    size_t most = 0;
    for (const int kind : kinds_in[group]) most += kinds_[kind]->pieces.size();
    groups.push_back({names_.add(groups_.texts()[group]), most > 0, reserve(most * sizeof(Piece))});
  }
  game_.groups = out_.keep(groups);
  for (const Schedule& schedule : game_.schedules) {
    if (!groups[schedule.group].declared)
      throw Refusal("no state is in the group '" + groups_.texts()[schedule.group] + "'");
  }

  std::map<std::string, Group> spawn_groups;
  for (const PlayerInfo& who : player_infos_)
    spawn_groups[groups_.texts()[who.first_spawn_group]] = who.first_spawn_group;
  std::vector<Group> spawn_order;
  spawn_order.reserve(spawn_groups.size());
  for (const auto& entry : spawn_groups) spawn_order.push_back(entry.second);
  game_.spawn_order = out_.keep(spawn_order);
  game_.players = out_.keep(player_infos_);
}

void Compiler::link_objects() {
  const auto hooked = [](const Component* component, int hook) {
    return (component->hooks >> hook & 1) != 0;
  };
  std::vector<Kind> kinds;
  std::vector<StateInfo> states;
  for (const auto& draft : kinds_) {
    Kind& kind = kinds.emplace_back(draft->kind);
    kind.components = out_.keep(draft->components);
    const int searched = std::min<int>(kind.components.size, UINT8_MAX);
    std::ranges::fill(kind.search_from, searched);
    for (int at = searched - 1; at >= 0; --at)
      kind.search_from[kind.components[at]->key % Kind::kBuckets] = static_cast<uint8_t>(at);
    unsigned hooks = 0;
    for (int hook = 0; hook < kHooks; ++hook) {
      std::vector<const Component*> list = draft->components;
      std::erase_if(list, [&](const Component* each) { return !hooked(each, hook); });
      kind.hooked[hook] = out_.keep(list);
      if (!list.empty()) hooks |= 1U << hook;
    }
    for (int i = 0; i < kind.state_count; ++i) {
      StateInfo& state = states.emplace_back(states_[kind.first_state + i].info);
      state.hooks = static_cast<uint16_t>(hooks);
      if (draft->avatar && state.layer != kNoLayer && state.contact == kNoName)
        game_.avatars_have_contact = false;
    }
  }
  game_.kinds = out_.keep(kinds);
  game_.states = out_.keep(states);
  std::vector<Name> lacking;
  for (const std::string& text : lacking_states_.texts()) lacking.push_back(names_.add(text));
  game_.lacking_states = out_.keep(lacking);

  std::vector<Site> sites(objects_.size());
  std::vector<Piece> order;
  std::vector<Call> pre_updates;
  std::vector<Call> updates;
  for (const auto& [kind, position, branch, piece] : objects_) {
    Site& site = sites[piece] = kind->site;
    site.kind = static_cast<uint16_t>(kind->number);
    site.branch = branch;
    site.vars_at = reserve(kind->vars_size);
    if (position) {
      site.x = static_cast<int16_t>(position->x);
      site.y = static_cast<int16_t>(position->y);
    }
    order.push_back(piece);
    site.first_update = static_cast<int>(updates.size());
    for (const Component* component : kind->listed_components) {
      if (hooked(component, kPreUpdate)) pre_updates.push_back({component, piece});
      if (hooked(component, kUpdate)) updates.push_back({component, piece});
    }
    check_limit(std::ssize(pre_updates) + std::ssize(updates), 16LL * limit::kObjects,
                "or more rules that run in each frame");
  }
  game_.sites = out_.keep(sites);
  game_.object_order = out_.keep(order);
  game_.pre_updates = out_.keep(pre_updates);
  game_.updates = out_.keep(updates);
  game_.choices = out_.keep(map_.choices);
}

void Compiler::link_observations() {
  const auto add = [&](const std::string& name) -> Observation& {
    Observation& observation = out_.observations.emplace_back();
    observation.name = name;
    return observation;
  };
  add("GLOBAL.TEXT");
  add("EXT.COLLECTIVE_REWARD").source = Observation::Source::kAllRewards;
  for (int player = 0; player < players_; ++player) {
    add(std::to_string(player + 1) + ".LAYER");
    Observation& reward = add(std::to_string(player + 1) + ".REWARD");
    reward.source = Observation::Source::kReward;
    reward.piece = player_infos_[player].piece;
  }
  for (const auto& kind : kinds_) {
    for (const auto& [wanted, name, index] : kind->observations) {
      Observation& observation = out_.observations.emplace_back(wanted);
      const auto found = kind->variables.find(name);
      if (found == kind->variables.end()) continue;
      const Variable& variable = found->second;
      const bool scalar =
          index ? variable.shape.size() == 1 && *index < variable.shape[0] : variable.shape.empty();
      const bool fits =
          scalar ? wanted.shape.empty() &&
                       (wanted.dtype == Dtype::kFloat64 || wanted.dtype == variable.dtype)
                 : !index && wanted.shape == variable.shape && wanted.dtype == variable.dtype;
      if (!fits) continue;
      observation.source = Observation::Source::kVariable;
      observation.piece = kind->pieces[0];
      observation.component = kind->components[variable.component];
      observation.variable = variable.number;
      observation.variable_size = index ? variable.shape[0] : static_cast<int>(wanted.elements());
      observation.first = index.value_or(0);
    }
  }
  add_places(out_);
  std::set<std::string> seen;
  for (const Observation& each : out_.observations) {
    if (!seen.insert(each.name).second)
      throw Refusal("two observations are named '" + each.name + "'");
  }
}

uint32_t Compiler::reserve(size_t bytes) {
  const long long start = world_bytes_;
  world_bytes_ += static_cast<long long>((bytes + 7) / 8 * 8);
  check_limit(world_bytes_, limit::kWorldBytes, "or more bytes of state");
  return static_cast<uint32_t>(start);
}

void Compiler::lay_out_world() {
  int busy = 0;  // Objects that can do something.
  for (const Site& site : game_.sites) {
    const Kind& kind = game_.kinds[site.kind];
    if (kind.schedules.size > 0 || game_.states[kind.first_state].hooks != 0) ++busy;
  }
  Layout& layout = game_.layout;
  layout.max_marks = static_cast<int>(std::min<long long>(marks_, limit::kWorldBytes));
  layout.max_changes =
      8 * busy + 2 * game_.sites.size + 64 * players_ + 4096;  // An edit may move all.
  layout.max_event_values = 8 * busy + 256 * players_ + 1024;
  // Enough for a full queue, in each of the rounds before `Grid` begins to fold repeats.
  if (has_event_floods_) layout.max_event_values += 8 * layout.max_changes;
  const auto cells = static_cast<size_t>(game_.cells());
  layout.players = reserve(players_ * sizeof(Player));
  layout.group_sizes = reserve(game_.groups.size * sizeof(int));
  layout.resting = reserve(game_.sites.size * sizeof(uint16_t));
  layout.schedules = reserve(game_.updater_count * sizeof(int));
  layout.awake = reserve((game_.updates.size + 63) / 64 * sizeof(uint64_t));
  layout.changed_cells = reserve((cells + 63) / 64 * sizeof(uint64_t));
  layout.pieces = reserve(game_.sites.size * sizeof(PieceState));
  layout.grid = reserve(cells * game_.layer_count * sizeof(Piece));
  layout.branches = reserve(map_.branches);
  layout.scratch = layout.marks = reserve(layout.max_marks * sizeof(Mark));
  layout.events = reserve(layout.max_event_values * sizeof(double));
  layout.queue = reserve(layout.max_changes * sizeof(Change));
  layout.size = reserve(0);
}

}  // namespace engine
