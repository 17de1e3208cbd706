// What a component's constructor is given: its arguments, and the game that is being compiled.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "settings/compiled.h"
#include "settings/value.h"

namespace engine {

class Compiler;
struct KindDraft;

// The arguments of an Avatar component, which all of that object's components may need.
struct AvatarSpec {
  int index = 0;  // From 0.
  State alive_state = 0;
  State wait_state = 0;
  double speed = 1;
  bool absolute_moves = false;
  View::Reach sight;
  std::vector<int> controls;     // Those that it has.
  std::vector<int8_t> defaults;  // By control.
};

// Updaters run by falling priority, then by their group's name. Each frame, one shuffles its group
// (or a sample of it), and visits the members that are old enough and in one of its states.
struct Updater {
  int priority = 100;
  std::vector<State> states = {};  // All, if empty.
  double probability = 1;
  int min_age = 0;         // Ticks since the state was set.
  std::string group = {};  // If empty, one of its own, shared with the same component elsewhere.
  int task = 0;            // For `Component::run`.
};

// Placeholders in an event's payload.
inline EventPart number_part() { return {EventPart::Type::kNumber, 1}; }
inline EventPart text_part() { return {EventPart::Type::kText, 1}; }
inline EventPart vector_part(int size, Dtype dtype = Dtype::kFloat64) {
  return {EventPart::Type::kVector, size, dtype, {size}};
}
inline EventPart matrix_part(int rows, int columns) {
  return {EventPart::Type::kVector, rows * columns, Dtype::kFloat64, {rows, columns}};
}

// Components are built in the order of their names, the scene's first.
class Setup : public Arguments {
 public:
  Setup(Compiler& compiler, KindDraft& kind, std::string component, const Value& arguments);

  // The game.

  int players() const;
  int objects() const;  // Every piece's number is below this.
  int width() const;
  int height() const;
  bool torus() const;

  // The scene's component of that type, or null.
  template <class C>
  const C* find_in_scene() const {
    return static_cast<const C*>(scene_component(kKeyOf<C>));
  }

  template <class C>
  const C* scene() const {
    const C* found = find_in_scene<C>();
    if (found == nullptr) refuse(std::string("needs a ") + C::kName + " in the scene");
    return found;
  }

  // The component.

  // Lets its "name" argument be `other`, and tells whether it is. Its updaters then have that name.
  bool goes_by(const std::string& other);
  const std::string& component_name() const { return component_; }

  // The object.

  bool has(const std::string& component) const;
  void require(const std::string& component) const;
  void require_earlier(const std::string& component) const;  // In the object's list.
  void require_once() const;
  void require_scene() const;
  // The arguments of a component, of which the object must have exactly one.
  const Value& only(const std::string& component) const;
  // Whether it has no other rules, no contact and at most one layer. If such an object is on the
  // grid, nothing else can tell whether its state is set to the one that it has.
  bool is_passive() const;
  const AvatarSpec& avatar() const;
  // The Lua's name for it. Only an object that is listed in the settings has a fixed one.
  std::string object_id() const;
  const std::string& object_name() const;
  std::vector<State> states() const;
  State initial_state() const;
  std::string state_text(State state) const;

  // Names become small numbers.

  Name name(const std::string& text);
  // Setting a state that the object lacks is a fault, as it is an error in the Lua.
  State state(const std::string& text);
  State state_argument(const std::string& key) { return state(text(key)); }
  Group group(const std::string& text);
  LayerName layer(const std::string& text);
  Hit hit(const std::string& text);
  Control control(const std::string& text) const;
  // A player's number, counted from 1, as an index.
  int player_argument(const std::string& key) { return required(key).integer(1, players()) - 1; }
  Event event(const std::string& name, std::vector<EventPart> parts);
  // An event whose payload is "dict", then each of these names with a number.
  Event number_event(const std::string& name, const std::vector<const char*>& fields);

  // For rules that can repeat an event in every round of a frame's changes.
  void expect_event_floods();

  // Rules.

  void updater(const Updater& updater);
  // Declares a beam that is fired at most once a frame. `drawn` puts its layer on top of the rest.
  Beam beam(const std::string& hit, const std::string& layer, const std::string& sprite, int length,
            int radius, bool drawn = true);
  // Draws a new layer just below another.
  void draw_below(const std::string& layer, const std::string& above);
  // Puts a layer on top of the rest, even if it is drawn already. Its earlier place stays empty.
  void raise_layer(const std::string& layer);

  template <class T>
  Reserved<T> reserve(int count) {
    return {reserve_bytes(sizeof(T) * static_cast<size_t>(count)), count};
  }

  template <class T>
  Span<const T> keep(const std::vector<T>& items) {
    return compiled().keep(items);
  }

  void* allocate(size_t bytes) { return compiled().allocate(bytes); }

  // Sprites.

  void declare_sprite(const std::string& sprite);
  void paint_colour(const std::string& sprite, Colour colour);
  void paint_shape(const std::string& sprite, const Value& text, const Value& palette, bool turns);
  void paint_side(const std::string& sprite, int facing, const Value& text, const Value& palette);

  // Observations.

  // Offers a variable, under the Lua's name for it. `Component::read` gets `number`.
  void expose(const std::string& variable, int number, Shape shape = {},
              Dtype dtype = Dtype::kFloat64);
  // Makes an observation of a variable of this object, or of its element `index`.
  void observe(const std::string& name, const std::string& component, const std::string& variable,
               Shape shape = {}, Dtype dtype = Dtype::kFloat64, std::optional<int> index = {});
  // The same for this avatar, and an own variable.
  void observe_own(const std::string& name, int number, const Shape& shape = {},
                   Dtype dtype = Dtype::kFloat64);
  // "3.NAME", for the third player.
  std::string own_name(const std::string& observation) const;

  // For a user's rules.

  uint32_t stamp() const { return compiled().game.stamp; }
  int kind_number() const;
  // These refuse the game if, once it is whole, it lacks the thing.
  LayerName required_layer(const std::string& text);
  Hit required_hit(const std::string& text);
  // These note the thing in the game's `Additions`.
  Control add_action(const std::string& text);
  Event add_event(const std::string& name, const std::vector<const char*>& fields);
  void add_observation(const std::string& name, int number, const Shape& shape);

 private:
  CompiledGame& compiled() const;
  const Component* scene_component(uint32_t key) const;
  uint32_t reserve_bytes(size_t bytes);

  Compiler& compiler_;
  KindDraft& kind_;
  std::string component_;
  int own_groups_ = 0;
};

}  // namespace engine
