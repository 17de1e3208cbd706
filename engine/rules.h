// The one header that a file of rules includes. docs/rules.md lists what it offers.
#pragma once

#include <exception>
#include <new>
#include <type_traits>

#include "rules/checked_setup.h"
#include "rules/checked_world.h"

namespace rules::detail {

// The engine's side of one type of rule. Nothing that is thrown gets past it.
template <class C>
struct Hooks {
  using Self = const engine::ForeignComponent&;
  using Id = engine::Piece;
  using Vars = typename C::Vars;

  static_assert(std::is_base_of_v<Component, C>, "A rule derives from Component.");
  static_assert(
      std::is_trivially_destructible_v<C> && alignof(C) <= 8,
      "A rule's members are plain values. Use setup.keep() for a list, and setup.name() for text.");
  static_assert(std::is_trivially_copyable_v<Vars> && alignof(Vars) <= 8,
                "Vars holds plain values, since a snapshot copies its bytes.");
  static_assert(
      !(
          requires { &C::reset; } || requires { &C::post_start; } || requires { &C::pre_update; } ||
          requires { &C::on_blocked; } || requires { &C::on_owner; }),
      "A rule's hooks are start, update, run, on_enter, on_exit, on_hit, on_state and read.");

  static engine::ForeignComponent* build(engine::ForeignSetup& engine) {
    try {
      Setup setup(engine);
      void* const place = engine.allocate(sizeof(C));
      return place == nullptr ? nullptr : static_cast<Component*>(new (place) C(setup));
    } catch (const std::exception& error) {
      engine.refuse(error.what());
    } catch (...) {
      engine.refuse("made its constructor throw");  // Unless it was refused already.
    }
    return nullptr;
  }

  template <class Hook>
  static void call(Self self, engine::World& raw, Id id, Hook hook) {
    try {
      World world(raw);
      hook(static_cast<const C&>(static_cast<const Component&>(self)), world);
    } catch (const Misused& misused) {
      raw.fail(self.misuses[misused.what], id, self.own_name);
    } catch (...) {
      raw.fail(self.misuses[engine::kThrew], id, self.own_name);
    }
  }

  static constexpr engine::ForeignType type() {
    engine::ForeignType made{};
    made.name = C::kName;
    made.vars_size = sizeof(Vars);
    made.build = build;
    if constexpr (requires { &C::start; }) {
      made.start = [](Self self, engine::World& raw, Id id) {
        call(self, raw, id, [&](const C& rule, World& world) { rule.start(world, id); });
      };
    }
    if constexpr (requires { &C::update; }) {
      made.update = [](Self self, engine::World& raw, Id id) {
        call(self, raw, id, [&](const C& rule, World& world) { rule.update(world, id); });
      };
    }
    if constexpr (requires { &C::run; }) {
      made.run = [](Self self, engine::World& raw, Id id, int task) {
        call(self, raw, id, [&](const C& rule, World& world) { rule.run(world, id, task); });
      };
    }
    if constexpr (requires { &C::on_enter; }) {
      made.on_enter = [](Self self, engine::World& raw, Id id, Id other, engine::Name contact) {
        call(self, raw, id, [&](const C& rule, World& world) {
          rule.on_enter(world, id, other, named<Name>(world, contact));
        });
      };
    }
    if constexpr (requires { &C::on_exit; }) {
      made.on_exit = [](Self self, engine::World& raw, Id id, Id other, engine::Name contact) {
        call(self, raw, id, [&](const C& rule, World& world) {
          rule.on_exit(world, id, other, named<Name>(world, contact));
        });
      };
    }
    if constexpr (requires { &C::on_hit; }) {
      made.on_hit = [](Self self, engine::World& raw, Id id, Id shooter, engine::Hit hit) {
        bool stops = false;
        call(self, raw, id, [&](const C& rule, World& world) {
          stops = rule.on_hit(world, id, shooter, named<Hit>(world, hit));
        });
        return stops;
      };
    }
    if constexpr (requires { &C::on_state; }) {
      made.on_state = [](Self self, engine::World& raw, Id id, engine::State before) {
        call(self, raw, id, [&](const C& rule, World& world) {
          rule.on_state(world, id, named<State>(world, before));
        });
      };
    }
    if constexpr (requires { &C::read; }) {
      made.read = [](Self self, engine::World& raw, Id id, int variable, engine::Span<double> out) {
        for (double& value : out) value = 0;
        call(self, raw, id,
             [&](const C& rule, World& world) { rule.read(world, id, variable, values(out)); });
      };
    }
    return made;
  }

  template <class H>
  static H named(const World& world, int index) {
    return world.made<H>(index);
  }
  static List<double> values(engine::Span<double> out) { return List<double>(out); }

  static const engine::ForeignType kType;
};

template <class C>
const engine::ForeignType Hooks<C>::kType = Hooks<C>::type();

template <class... Rules>
const engine::ForeignTypes* listed() {
  static const engine::ForeignType* const types[] = {&Hooks<Rules>::kType...};
  static const engine::ForeignTypes all{types, sizeof...(Rules)};
  return &all;
}

}  // namespace rules::detail

// Ends a file of rules, outside any namespace. The library links to nothing of the engine's, so it
// brings its own way of refilling the generator.
#define REGISTER_RULES(...)                                                                 \
  void engine::Generator::refill_on_host() { make_block<uint64_t>(); }                      \
  extern "C" __attribute__((visibility("default"))) const void* torchrl_envs_rule_types() { \
    return rules::detail::listed<__VA_ARGS__>();                                            \
  }                                                                                         \
  static_assert(true)
