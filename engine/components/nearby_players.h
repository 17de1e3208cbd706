// Observations of which players an avatar sees, and which it could zap.
#pragma once

#include "components/zapper.h"

namespace engine {

class AvatarIdsInViewObservation : public Component {
 public:
  static constexpr const char* kName = "AvatarIdsInViewObservation";

  explicit AvatarIdsInViewObservation(Setup& setup)
      : sight_(setup.avatar().sight),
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
      out[index] = sees(world, self, world.position(other)) ? layers : 0;
    }
  }

 private:
  RULE static Layer first_layer(const World& world, Piece self) {
    return world.game.states[world.kind(self).initial_state].layer;
  }

  RULE bool sees(const World& world, Piece self, Point point) const {
    const Point ahead = toward(world.facing(self));
    const Point aside = toward(world.facing(self) + 1);
    const Point near = ahead * -sight_.backward - aside * sight_.left;
    const Point far = ahead * sight_.forward + aside * sight_.right;
    const Point low{smaller(near.x, far.x), smaller(near.y, far.y)};
    const Point size = Point{larger(near.x, far.x), larger(near.y, far.y)} - low;
    const Point offset = world.wrapped(point - world.position(self) - low);
    return offset.x >= 0 && offset.y >= 0 && offset.x <= size.x && offset.y <= size.y;
  }

  View::Reach sight_;
  Name no_layer_;
  Span<const LayerName> layers_;
};

// Counts the rays that meet each player first. They only resemble those of the beam itself.
class AvatarIdsInRangeToZapObservation : public Component {
 public:
  static constexpr const char* kName = "AvatarIdsInRangeToZapObservation";

  explicit AvatarIdsInRangeToZapObservation(Setup& setup) {
    setup.require(Zapper::kName);
    setup.observe_own("AVATAR_IDS_IN_RANGE_TO_ZAP", 0, {setup.players()}, Dtype::kInt32);
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    for (int index = 0; index < world.players(); ++index) out[index] = 0;
    const Layer layer = world.piece(self).layer;
    if (layer == kNoLayer) return;
    const auto cast = [&](Point from, int facing, int length) {
      const Piece met = first_on_ray(world, layer, from, toward(facing), length);
      if (world.is_avatar(met)) out[world.index_of(met)] += 1;
    };
    const auto zapper = world.find<Zapper>(self);
    const Point origin = world.position(self);
    const int facing = world.facing(self);
    for (int aside = -zapper->radius; aside <= zapper->radius; ++aside) {
      cast(origin + toward(facing + 1) * aside, facing, zapper->length - larger(aside, -aside));
    }
    cast(origin, facing - 1, zapper->radius);
    cast(origin, facing + 1, zapper->radius);
  }

 private:
  // It passes over its first cell, and a negative length leads backwards.
  RULE static Piece first_on_ray(const World& world, Layer layer, Point from, Point step,
                                 int length) {
    if (length < 0) step = step * -1;
    if (!world.inside(from)) return kNoPiece;
    for (int out = 1; out <= larger(length, -length) && world.inside(from + step * out); ++out) {
      const Piece met = world.column(world.cell_at(from + step * out))[layer];
      if (met != kNoPiece) return met;
    }
    return kNoPiece;
  }
};

}  // namespace engine
