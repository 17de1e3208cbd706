// Observations of which players an avatar sees, and which it could zap.
#pragma once

#include "components/zapper.h"
#include "grid/ray.h"
#include "grid/window.h"

namespace engine {

class AvatarIdsInViewObservation : public Component {
 public:
  static constexpr const char* kName = "AvatarIdsInViewObservation";

  explicit AvatarIdsInViewObservation(Setup& setup)
      : window_(setup),
        no_layer_(setup.name("AvatarIdsInViewObservation has no layer to look at")) {
    std::vector<LayerName> layers;
    for (const std::string& text : setup.table("layers").texts())
      layers.push_back(setup.layer(text));
    layers_ = setup.keep(layers);
    setup.observe_own("AVATAR_IDS_IN_VIEW", 0, {setup.players()}, Dtype::kInt32);
  }

  RULE void start(World& world, Piece self) const {
    if (layers_.size == 0 && first_layer(world, self) == kNoLayer) world.fail(no_layer_, self);
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    for (int index = 0; index < world.players(); ++index) {
      const Piece other = world.avatar(index);
      int layers =
          layers_.size == 0 && world.piece(other).layer == first_layer(world, self) ? 1 : 0;
      for (const LayerName layer : layers_) layers += world.on_layer(other, layer) ? 1 : 0;
      out[index] = window_.shows(world, self, world.position(other)) ? layers : 0;
    }
  }

 private:
  RULE static Layer first_layer(const World& world, Piece self) {
    return world.game.states[world.kind(self).initial_state].layer;
  }

  Window window_;
  Name no_layer_;
  Span<const LayerName> layers_;
};

// Counts the rays that meet each player first.
struct AvatarIdsInRangeToZapObservation : Component {
  static constexpr const char* kName = "AvatarIdsInRangeToZapObservation";

  explicit AvatarIdsInRangeToZapObservation(Setup& setup) {
    setup.require(Zapper::kName);
    setup.observe_own("AVATAR_IDS_IN_RANGE_TO_ZAP", 0, {setup.players()}, Dtype::kInt32);
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    for (int index = 0; index < world.players(); ++index) out[index] = 0;
    if (!world.on_grid(self)) return;
    const auto zapper = world.find<Zapper>(self);
    each_in_range(world, self, zapper->length, zapper->radius,
                  [&](Piece met) { out[world.index_of(met)] += 1; });
  }
};

}  // namespace engine
