// Collaborative Cooking: three tomatoes in a pot make a soup, which is served on a dish.
#include <algorithm>
#include <cmath>

#include "components/edible.h"
#include "components/role.h"
#include "components/zapper.h"
#include "levels/registration.h"

namespace engine::collaborative_cooking {

// The picture of what a cook or a counter holds. Its state is the item.
class Inventory : public Component {
 public:
  static constexpr const char* kName = "Inventory";

  explicit Inventory(Setup& setup)
      : player_(setup.integer("playerIndex") == -1 ? -1 : setup.player_argument("playerIndex")),
        empty_(setup.state_argument("emptyState")),
        first_(setup.states()[0]),
        furniture_(setup.layer("upperPhysical")) {
    setup.text("waitState");
    constexpr std::string_view kCarried = "_offset";
    std::vector<Meaning> meanings;
    for (const State state : setup.states()) {
      const std::string text = setup.state_text(state);
      const bool carried = text.ends_with(kCarried);
      if (!carried && text.find(kCarried) != std::string::npos)
        setup.refuse("has an item with '_offset' in its name");
      const Name item = setup.name(text.substr(0, text.size() - (carried ? kCarried.size() : 0)));
      const Name shown_for = carried ? item : kNoName;
      meanings.push_back({item, player_ < 0 ? setup.name(text) : shown_for});
    }
    meanings_ = setup.keep(meanings);
  }

  RULE void post_start(World& world, Piece self) const;

  RULE Name item(World& world, Piece self) const {
    return meanings_[world.state(self) - first_].item;
  }

  RULE void hold(World& world, Piece self, Name item) const {
    for (int i = 0; i < meanings_.size; ++i) {
      if (meanings_[i].shown_for == item)
        return world.set_state(self, static_cast<State>(first_ + i));
    }
    world.fail(kLacksState, self, item);
  }

 private:
  struct Meaning {
    Name item;       // What is held in this state.
    Name shown_for;  // Taking this item leads to this state.
  };

  int player_;
  State empty_;
  State first_;
  LayerName furniture_;
  Span<const Meaning> meanings_;
};

// Somebody's inventory. What it holds changes only when the queue is next worked through.
class Hand {
 public:
  // `piece` is kScene until an inventory has been attached.
  RULE Hand(World& world, Piece piece)
      : world_(world), piece_(piece), inventory_(world.need<Inventory>(piece).rules) {}

  RULE explicit operator bool() const { return inventory_ != nullptr; }
  RULE Name item() const { return inventory_->item(world_, piece_); }
  RULE void hold(Name item) const { inventory_->hold(world_, piece_, item); }

 private:
  World& world_;
  Piece piece_;
  const Inventory* inventory_;
};

// A cook's reach: a beam of one cell, on a layer of that cook's own.
class InteractBeam : public Component {
 public:
  static constexpr const char* kName = "InteractBeam";
  struct Vars {
    Cooldown cooldown;
    Piece inventory;
  };

  explicit InteractBeam(Setup& setup)
      : trigger_(setup.control("interact")), period_(setup.integer("cooldownTime")) {
    setup.require_earlier("StateManager");
    setup.require_earlier("Transform");
    const std::string name =
        "interact_PTID_" + setup.object_id() + "_" + setup.state_text(setup.initial_state());
    beam_ = setup.beam(name, name, name, 1, 0);
    setup.paint_shape(name, setup.required("shapes").at("1"), setup.required("palettes").at("1"),
                      false);
    setup.updater({.priority = 140});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    if (world.vars(this, self).cooldown.fires(period_, world.control(self, trigger_) == 1))
      world.fire(self, beam_);
  }

  RULE static Hand hand_of(World& world, Piece cook) {
    const auto beam = world.need<InteractBeam>(cook);
    return {world, beam ? beam.vars->inventory : kNoPiece};
  }

 private:
  Control trigger_;
  int period_;
  Beam beam_;
};

// A counter or a dispenser. One cook a frame can take from it or put something on it.
class Container : public Component {
 public:
  static constexpr const char* kName = "Container";
  struct Vars {
    Piece inventory;
    bool used;
  };

  explicit Container(Setup& setup)
      : first_item(setup.name(setup.text("startingItem", "empty"))),
        nothing_(setup.name("empty")),
        endless_(setup.flag("infinite", false)) {
    setup.optional("reward");  // The Lua takes it, and pays nothing.
    setup.updater({.priority = 140});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    world.vars(this, self).used = false;
  }

  RULE bool on_hit(World& world, Piece self, Piece shooter, Hit /*hit*/) const {
    Vars& own = world.vars(this, self);
    if (!world.need<InteractBeam>(shooter) || own.used) return false;
    own.used = true;
    const Hand cook = InteractBeam::hand_of(world, shooter);
    const Hand shelf(world, own.inventory);
    if (!cook || !shelf || (cook.item() == nothing_) == (shelf.item() == nothing_)) return false;
    cook.hold(shelf.item());
    if (!endless_ || cook.item() != nothing_) shelf.hold(cook.item());
    return false;
  }

  Name first_item;

 private:
  Name nothing_;
  bool endless_;
};

RULE void Inventory::post_start(World& world, Piece self) const {
  world.set_state(self, empty_);
  if (player_ >= 0) {
    const Piece cook = world.avatar(player_);
    world.teleport(self, world.position(cook));
    Avatar::attach(world, cook, self);
    world.face(self, world.facing(cook));
    if (const auto beam = world.need<InteractBeam>(cook)) beam.vars->inventory = self;
  } else if (const Piece below = world.sharing_cell(self, furniture_); below != kNoPiece) {
    const auto container = world.need<Container>(below);
    if (!container) return;
    container.vars->inventory = self;
    hold(world, self, container->first_item);
  }
}

// The serving hatch.
class Receiver : public Component {
 public:
  static constexpr const char* kName = "Receiver";

  explicit Receiver(Setup& setup)
      : wanted_(setup.name(setup.text("acceptedItems", "onion"))),
        nothing_(setup.name("empty")),
        pay_(setup.number("reward", 0)),
        pays_all_(setup.flag("globalReward", false)),
        players_(setup.group("players")),
        accepted_(setup.event("receiver_accepted_item", {"dict", "player_index", number_part(),
                                                         "receiver", kName, "item", text_part()})) {
  }

  RULE bool on_hit(World& world, Piece self, Piece shooter, Hit /*hit*/) const {
    const Hand cook = InteractBeam::hand_of(world, shooter);
    if (!cook || cook.item() != wanted_) return false;
    if (!pays_all_) {
      world.reward(shooter, pay_);
    } else if (world.declared(players_, self)) {
      world.random.shuffle(world.members(players_));
      for (const Piece player : world.members(players_)) world.reward(player, pay_);
    }
    cook.hold(nothing_);
    world.emit(accepted_, world.number_of(shooter), wanted_);
    return false;
  }

 private:
  Name wanted_;
  Name nothing_;
  double pay_;
  bool pays_all_;
  Group players_;
  Event accepted_;
};

enum Deed : uint8_t { kAddedIngredient, kCollectedSoup };

struct AvatarCumulants : Component {
  static constexpr const char* kName = "AvatarCumulants";
  struct Vars {
    bool did[2];  // In this frame.
  };

  explicit AvatarCumulants(Setup& setup) {
    setup.expose("addedIngredientToCookingPot", kAddedIngredient);
    setup.expose("collectedSoupFromCookingPot", kCollectedSoup);
  }

  RULE void update(World& world, Piece self) const { world.vars(this, self) = {}; }
  RULE void read(World& world, Piece self, int deed, double* out) const {
    *out = world.vars(this, self).did[deed] ? 1 : 0;
  }
};

class CookingPot : public Component {
 public:
  static constexpr const char* kName = "CookingPot";
  struct Vars {
    int count;
    int recipe;  // A digit for each place in the pot: 0, or an ingredient's number.
    int time;
    bool cooked;
  };

  explicit CookingPot(Setup& setup)
      : pay_(setup.number("reward", 0)),
        time_needed_(setup.number("cookingTime", 20)),
        nothing_(setup.name("empty")),
        dish_(setup.name("dish")),
        soup_(setup.name("soup")),
        events_{setup.event("item_dropped_into_pot", {"dict", "player_index", number_part(), "pot",
                                                      kName, "item", text_part()}),
                setup.event("cooked_food_collected_from_pot",
                            {"dict", "player_index", number_part(), "pot", kName, "cooked_item",
                             text_part()})} {
    setup.optional("yieldedItems");  // The Lua takes it, and always yields soup.
    const Value* accepted = setup.optional("acceptedItems");
    std::vector<std::string> words =
        accepted == nullptr ? std::vector<std::string>{"onion", "tomato"} : accepted->texts();
    check_limit(std::ssize(words), 15, "ingredients");
    std::vector<Name> ingredients;
    for (const std::string& word : words) {
      // The Lua looks for states with these as patterns.
      if (word.find_first_of("^$()%.[]*+-?") != std::string::npos)
        setup.refuse("has punctuation in an ingredient");
      ingredients.push_back(setup.name(word));
    }
    ingredients_ = setup.keep(ingredients);

    const std::vector<std::string> states = setup.table("customStateNames").texts();
    const auto first_with = [&](const std::string& part) {
      const auto found = std::find_if(states.begin(), states.end(), [&](const std::string& name) {
        return name.find(part) != std::string::npos;
      });
      return setup.state(found == states.end() ? "" : *found);
    };
    done_ = first_with("cooked");
    words.insert(words.begin(), "empty");
    const size_t base = words.size();
    std::vector<State> looks(base * base * base);
    for (size_t i = 0; i < looks.size(); ++i) {
      looks[i] =
          first_with(words[i % base] + "_" + words[i / base % base] + "_" + words[i / base / base]);
    }
    looks_ = setup.keep(looks);
    setup.updater({.priority = 140});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    Vars& pot = world.vars(this, self);
    if (pot.count < kPlaces || pot.cooked) return;
    pot.cooked = pot.time++ == time_needed_;
    if (pot.cooked) world.set_state(self, done_);
  }

  RULE bool on_hit(World& world, Piece self, Piece shooter, Hit /*hit*/) const {
    const Hand cook = InteractBeam::hand_of(world, shooter);
    if (!cook) return false;
    Vars& pot = world.vars(this, self);
    int digit = ingredients_.size;
    while (digit > 0 && ingredients_[digit - 1] != cook.item()) --digit;
    if (digit > 0 && pot.count < kPlaces) {
      for (int i = 0; i < pot.count; ++i) digit *= ingredients_.size + 1;
      pot.recipe += digit;
      ++pot.count;
      cook.hold(nothing_);
      credit(world, shooter, kAddedIngredient, cook.item());
    } else if (cook.item() == dish_ && pot.cooked) {
      pot = {};
      cook.hold(soup_);
      credit(world, shooter, kCollectedSoup, soup_);
    }
    if (!pot.cooked) world.set_state(self, looks_[pot.recipe]);
    return false;
  }

 private:
  static constexpr int kPlaces = 3;

  RULE void credit(World& world, Piece cook, Deed deed, Name item) const {
    world.reward(cook, pay_);
    world.emit(events_[deed], world.number_of(cook), item);
    if (const auto record = world.find<AvatarCumulants>(cook)) record.vars->did[deed] = true;
  }

  double pay_;
  double time_needed_;
  Name nothing_;
  Name dish_;
  Name soup_;
  Event events_[2];
  State done_ = 0;
  Span<const Name> ingredients_;
  Span<const State> looks_;
};

// Shows, in tenths, how long the pot below it has cooked.
class LoadingBarVisualiser : public Component {
 public:
  static constexpr const char* kName = "LoadingBarVisualiser";

  explicit LoadingBarVisualiser(Setup& setup)
      : tenth_(setup.number("totalTime", 10) / 10),
        furniture_(setup.layer("upperPhysical")),
        overrun_(setup.name("The pot has cooked for longer than the loading bar's totalTime")) {
    if (tenth_ <= 0) setup.required("totalTime").refuse("must be above 0");
    std::vector<State> bars;
    for (const std::string& text : setup.required("customStateNames").texts())
      bars.push_back(setup.state(text));
    bars_ = setup.keep(bars);
    setup.updater({.priority = 140});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    double tenths = 0;
    if (const Piece below = world.sharing_cell(self, furniture_); below != kNoPiece) {
      if (const auto pot = world.need<CookingPot>(below)) tenths = pot.vars->time / tenth_;
    }
    if (tenths >= bars_.size) return world.fail(overrun_, self);
    world.set_state(self, bars_[static_cast<int>(tenths)]);
  }

 private:
  double tenth_;
  LayerName furniture_;
  Name overrun_;
  Span<const State> bars_;
};

const bool kRegistered =
    register_level<Container, InteractBeam, CookingPot, LoadingBarVisualiser, AvatarCumulants,
                   Receiver, Inventory, Zapper, Edible, Role, RoleBasedRewardTile>(
        "collaborative_cooking");

}  // namespace engine::collaborative_cooking
