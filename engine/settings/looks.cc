// Compiles how a game is drawn: each sprite's final image, and the views.
#include <algorithm>

#include "settings/compiler.h"

namespace engine {

void Compiler::paint(KindDraft& kind, Painting painting) {
  if (painting.sprite.find('.') != std::string::npos) {
    throw Refusal("the sprite '" + painting.sprite + "' has a dot in its name");
  }
  painted_bytes_ += std::ssize(painting.image);
  check_limit(painted_bytes_, limit::kSpriteBytes, "or more bytes of sprites");
  kind.paintings.push_back(std::move(painting));
}

void Compiler::link_looks() {
  Looks looks;
  looks.size = sprite_size_;
  looks.layers = static_cast<int>(render_order_.size());
  choose_images(looks);
  for (const ViewDraft& view : views_) link_view(view, looks);
  out_.looks = std::make_shared<const Looks>(std::move(looks));

  out_.census.names = sprites_.texts();
  for (const std::string& layer : render_order_) {
    std::set<Sprite> shown;
    for (const StateDraft& state : states_) {
      if (state.layer == layer && state.info.sprite != kNoSprite) shown.insert(state.info.sprite);
    }
    for (const auto& hit : hits_) {
      if (hit.second.layer == layer && hit.second.has_length) shown.insert(hit.second.sprite);
    }
    out_.census.layers.emplace_back(shown.begin(), shown.end());
  }
}

// Every object paints its sprites in turn, so the last to paint a name decides how it looks.
void Compiler::choose_images(Looks& looks) {
  const size_t poses = 4 * static_cast<size_t>(sprites_.size());
  std::vector<std::map<int, const Image*>> by_kind(poses);
  out_.census.versions.resize(poses);
  looks.images.resize(poses);
  for (size_t facing = 0; facing < 4; ++facing) {
    looks.images[4 * size_t{Looks::kOutOfBounds} + facing] =
        plain_image({0, 0, 0, 255}, sprite_size_);
    looks.images[4 * size_t{Looks::kOutOfView} + facing] =
        plain_image({80, 80, 80, 255}, sprite_size_);
  }
  for (size_t pose = 0; pose < 8; ++pose) out_.census.versions[pose].push_back(looks.images[pose]);
  for (const auto& kind : kinds_) {
    for (const Painting& painting : kind->paintings) {
      const int sprite = sprites_.find(painting.sprite);
      if (sprite < 0 && painting.needs_sprite) {
        throw Refusal("'" + kind->name + "' turns the sprite '" + painting.sprite +
                      "', which nothing shows");
      }
      if (sprite < 0) continue;
      const int pose = 4 * sprite + painting.facing;
      by_kind[pose][kind->number] = &painting.image;
      std::vector<Image>& versions = out_.census.versions[pose];
      if (versions.empty() || versions.back() != painting.image) versions.push_back(painting.image);
    }
  }

  for (size_t pose = 0; pose < poses; ++pose) {
    int decided_at = -1;
    const Image* image = looks.images[pose].empty() ? nullptr : &looks.images[pose];
    for (const auto& [kind, painted] : by_kind[pose]) {
      if (kinds_[kind]->last_certain <= decided_at) continue;
      decided_at = kinds_[kind]->last_certain;
      image = painted;
    }
    bool depends_on_map = false;
    if (image == nullptr && !by_kind[pose].empty()) {
      image = by_kind[pose].begin()->second;
      depends_on_map = std::any_of(states_.begin(), states_.end(), [&](const StateDraft& state) {
        return state.info.sprite == pose / 4 && !by_kind[pose].contains(state.info.kind);
      });
    }
    for (const auto& [kind, painted] : by_kind[pose]) {
      depends_on_map |= kinds_[kind]->last_optional > decided_at && *painted != *image;
    }
    if (depends_on_map) {
      throw Refusal("how the sprite '" + sprites_.texts()[pose / 4] +
                    "' looks depends on the map's random choices");
    }
    if (image != nullptr) looks.images[pose] = *image;
  }
}

void Compiler::link_view(const ViewDraft& draft, Looks& looks) {
  std::vector<Sprite> map(sprites_.size());
  for (size_t sprite = 0; sprite < map.size(); ++sprite) map[sprite] = static_cast<Sprite>(sprite);
  for (const auto& [from, to] : draft.sprite_map->entries()) {
    if (sprites_.find(from) < 0 || sprites_.find(to->text()) < 0)
      to->refuse("maps a sprite that nothing shows");
    map[sprites_.find(from)] = static_cast<Sprite>(sprites_.find(to->text()));
  }
  Observation& picture = out_.observations.emplace_back();
  picture.name = draft.name;
  picture.source = Observation::Source::kPicture;
  picture.dtype = Dtype::kUint8;
  picture.shape = {draft.view.rows() * sprite_size_, draft.view.columns() * sprite_size_, 3};
  check_limit(static_cast<long long>(picture.elements()), limit::kPictureBytes,
              "bytes in one picture");
  picture.view = draft.view;
  picture.view.map =
      static_cast<int>(std::find(looks.maps.begin(), looks.maps.end(), map) - looks.maps.begin());
  if (picture.view.map == std::ssize(looks.maps)) looks.maps.push_back(std::move(map));
}

}  // namespace engine
