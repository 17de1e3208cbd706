// Makes a level from its own components and those that every level has.
#pragma once

#include <new>
#include <type_traits>

#include "components/animation.h"
#include "components/appearance.h"
#include "components/avatar.h"
#include "components/avatar_connector.h"
#include "components/beam_blocker.h"
#include "components/endings.h"
#include "components/fixed_rate_regrow.h"
#include "components/global_metric_holder.h"
#include "components/observers.h"
#include "grid/frame.h"
#include "levels/level.h"

namespace engine {

#ifdef __CUDACC__
// Nothing launches this. It makes nvcc compile a level's rules for the device.
template <class Rules>
__global__ void play_rows(const Game* game, std::byte* worlds, const uint32_t* seeds, double* out) {
  const unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
  Rules rules(*game, worlds + size_t{row} * game->layout.size);
  if (seeds != nullptr) rules.start_episode(seeds[row]);
  rules.play_frame();
  rules.read(game->kinds[0].components[0], kScene, 0, out);
}
#endif

template <class... Components>
bool register_exactly(const char* name, LevelOptions options) {
  using Rules = Frame<Components...>;
  constexpr auto count = [](uint32_t key) { return ((key == kKeyOf<Components> ? 1 : 0) + ...); };
  static_assert(((count(kKeyOf<Components>) == 1) && ...), "Two components have one name.");
  static_assert((std::is_trivially_destructible_v<Components> && ...), "A game is flat.");
  static_assert((std::is_trivially_copyable_v<typename Components::Vars> && ...), "So is a world.");
#ifdef __CUDACC__
  cudaFuncSetCacheConfig(play_rows<Rules>, cudaFuncCachePreferL1);
#endif
  levels()[name] = {
      std::move(options),
      {{Components::kName, kHooksOf<Components>,
        std::is_empty_v<typename Components::Vars> ? 0
                                                   : uint32_t{sizeof(typename Components::Vars)},
        [](Setup& setup) -> Component* {
          return new (setup.allocate(sizeof(Components))) Components(setup);
        }}...},
      [](const Game& game, std::byte* world, uint32_t seed) {
        Rules(game, world).start_episode(seed);
      },
      [](const Game& game, std::byte* world) { Rules(game, world).play_frame(); },
      [](const Game& game, std::byte* world) { Rules(game, world).settle(); },
      [](const Game& game, std::byte* world, const Component* component, Piece piece, int variable,
         double* out) { Rules(game, world).read(component, piece, variable, out); },
  };
  return true;
}

// A level may have a FixedRateRegrow of its own, in place of the usual one.
template <class... Own>
bool register_level(const char* name, LevelOptions options = {}) {
  if constexpr (((kKeyOf<Own> != kKeyOf<FixedRateRegrow>) && ...)) {
    return register_level<Own..., FixedRateRegrow>(name, std::move(options));
  } else {
    return register_exactly<Own..., Avatar, Animation, AvatarConnector, BeamBlocker,
                            StochasticEpisodeEnding, StochasticIntervalEpisodeEnding,
                            GlobalMetricHolder, LocationObserver, Appearance, AdditionalSprites,
                            AvatarMetricReporter, GlobalMetricReporter, ReadyToShootObservation,
                            Foreign>(name, std::move(options));
  }
}

}  // namespace engine
