// Turns settings into a game. Components reach it through `Setup`.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "settings/compiled.h"
#include "settings/map.h"
#include "settings/setup.h"

namespace engine {

// Numbers strings in the order in which they are first met.
class Catalogue {
 public:
  Catalogue(std::string what, int most) : what_(std::move(what)), most_(most) {}

  int add(const std::string& text);
  int find(const std::string& text) const;  // Negative if it is missing.
  const std::vector<std::string>& texts() const { return texts_; }
  int size() const { return static_cast<int>(texts_.size()); }

 private:
  std::string what_;
  int most_;
  std::vector<std::string> texts_;
  std::map<std::string, int> numbers_;
};

struct StateDraft {
  StateInfo info;
  std::string layer;
  std::set<std::string> groups;
};

// Sorts in the order in which updaters run.
using UpdaterKey = std::pair<int, std::string>;  // The negated priority, and the group.

struct UpdaterDraft {
  UpdaterKey key;
  Updater updater;
  size_t component = 0;
};

struct Painting {
  std::string sprite;
  int facing = 0;
  Image image;
  bool needs_sprite = false;  // The Lua cannot turn a sprite that nothing shows.
};

struct Variable {
  size_t component = 0;
  int number = 0;
  Shape shape;
  Dtype dtype = Dtype::kFloat64;
};

struct WantedObservation {
  Observation observation;
  std::string variable;  // "Component.variable"
  std::optional<int> index;
};

// A prefab of the map, or an object that the settings list.
struct KindDraft {
  const Value* config = nullptr;
  int number = 0;
  std::string name;
  int listed_as = 0;  // The Lua's number for a listed object; 0 for a prefab.
  std::vector<Piece> pieces;
  // Where its last objects stand in the order of all, or -1.
  int last_certain = -1;
  int last_optional = -1;

  Kind kind;
  Site site;  // What its Transform says.
  std::optional<AvatarSpec> avatar;
  std::vector<std::string> component_names;  // As the settings list them.
  std::vector<const Component*> components;  // By name.
  std::vector<const Component*> listed_components;
  uint32_t vars_size = 0;
  std::vector<UpdaterDraft> updaters;
  std::vector<Painting> paintings;
  std::map<std::string, Variable> variables;
  std::vector<WantedObservation> observations;
};

struct ViewDraft {
  std::string name;
  View view;
  const Value* sprite_map = nullptr;
};

struct HitDraft {
  std::string layer;
  Sprite sprite = kNoSprite;
  bool has_length = false;  // Without it, no cell ever shows the beam.
};

class Compiler {
 public:
  Compiler(const Level& level, ForeignTypes rules, CompiledGame& compiled);
  void compile(const Value& settings);

 private:
  friend class Setup;

  // compiler.cc
  void list_objects(const Value& simulation);
  KindDraft& add_kind(const Value& config, int listed_as);
  void order_pieces();
  void check_required() const;
  void link_layers();
  void link_updaters();
  void link_groups();
  void link_objects();
  void link_observations();
  uint32_t reserve(size_t bytes);  // In each world.
  void lay_out_world();

  // kinds.cc
  void build_kind(KindDraft& kind);
  void read_states(KindDraft& kind, const Value* manager);
  void read_transform(KindDraft& kind, const Value* transform) const;
  void read_avatar(KindDraft& kind, const Value& arguments);
  void read_controls(AvatarSpec& avatar, Arguments& arguments);
  void read_view(KindDraft& kind, AvatarSpec& avatar, Arguments& arguments);
  void build_component(KindDraft& kind, size_t listed, const Value& arguments);
  State state_of(const KindDraft& kind, const std::string& text);

  // looks.cc
  void paint(KindDraft& kind, Painting painting);
  void link_looks();
  void choose_images(Looks& looks);
  void link_view(const ViewDraft& draft, Looks& looks);

  struct ObjectDraft {
    KindDraft* kind = nullptr;
    std::optional<Point> position;
    Branch branch = 0;
    Piece piece = 0;
  };

  const Level& level_;
  ForeignTypes rules_;
  CompiledGame& out_;
  Game& game_;
  int players_ = 0;
  int sprite_size_ = 0;
  long long painted_bytes_ = 0;
  long long world_bytes_ = sizeof(Header);
  long long marks_ = 0;
  bool has_event_floods_ = false;
  Map map_;

  Catalogue names_{"names", 1 << 24};
  Catalogue sprites_{"sprites", limit::kSprites};
  Catalogue groups_{"groups", limit::kGroups};  // Only those that a rule uses.
  Catalogue layer_names_{"layers", limit::kLayers};
  Catalogue hit_names_{"kinds of beam", 255};
  Catalogue controls_{"controls", limit::kControls};
  Catalogue lacking_states_{"states that are named but missing", limit::kStates};

  std::vector<std::unique_ptr<KindDraft>> kinds_;
  std::vector<ObjectDraft> objects_;  // As the Lua lists them.
  std::vector<StateDraft> states_;
  std::vector<PlayerInfo> player_infos_;
  std::vector<std::string> render_order_;
  std::map<int, HitDraft> hits_;
  std::vector<ViewDraft> views_;
  std::set<std::string> required_layers_;
  std::set<Hit> required_hits_;
};

}  // namespace engine
