#include "learning/torso.h"

#include <cmath>
#include <utility>

namespace engine::learning {

Torso::Torso(MemberWeights members, bool by_feature, Describe describe)
    : weights_(std::move(members)),
      by_feature_(by_feature),
      describe_(std::move(describe)),
      first_(weights_, 0),
      members_(weights_.size()),
      blank_(first_.inputs()) {
  for (const std::vector<Weights>& own : weights_) {
    require(own.size() == 2 && own[1].bias != nullptr && own[1].weight.rows > 0 &&
            own[1].weight.columns % first_.outputs() == 0);
    require_shape(own[1].weight, weights_[0][1].weight.rows, weights_[0][1].weight.columns);
  }
  refresh(members_.size());
}

void Torso::refresh(size_t count) {
  first_.refresh(count);
  for (size_t i = 0; i < std::min(count, members_.size()); ++i) {
    members_[i].layer.load(weights_[i][1].weight, weights_[i][1].bias, first_.outputs(),
                           by_feature_);
    members_[i].features.clear();
  }
}

void Torso::clear() {
  constexpr size_t kMostDescribed = size_t{1} << 15;  // Noise has no end of distinct cells.
  if (described_.size() > kMostDescribed) described_.clear();
  views_.clear();
  inputs_.clear();
  vectors_.clear();
  for (Member& member : members_) {
    member.layer.forget();
    member.features.clear();
  }
}

void Torso::add(const Pictures& pictures, Input vectors) {
  require(pictures.rows * pictures.columns == members_[0].layer.places &&
          vectors.rows == pictures.views &&
          (views_.size() == 0 || vectors.columns == vector_width_));
  try {
    const size_t known = views_.codes();
    views_.add(pictures);
    describe_new_codes(known);
  } catch (...) {
    clear();
    throw;
  }
  vector_width_ = vectors.columns;
  for (size_t row = 0; row < vectors.rows; ++row) {
    for (const float each : std::span(vectors[row], vectors.columns))
      vectors_.push_back(each == 0 ? 0 : std::copysign(std::log1p(std::abs(each)), each));
  }
}

void Torso::describe_new_codes(size_t first) {
  const auto key = [&](size_t code) {
    return std::string(reinterpret_cast<const char*>(views_.cell(code)), views_.cell_bytes());
  };
  std::vector<size_t> unknown;
  std::vector<uint8_t> cells;
  for (size_t code = first; code < views_.codes(); ++code) {
    const auto found = described_.find(key(code));
    const std::vector<float>& own = found == described_.end() ? blank_ : found->second;
    inputs_.insert(inputs_.end(), own.begin(), own.end());
    if (found != described_.end()) continue;
    unknown.push_back(code);
    cells.insert(cells.end(), views_.cell(code), views_.cell(code) + views_.cell_bytes());
  }
  if (unknown.empty()) return;
  Room room;
  describe_(cells, room.make(unknown.size(), width()));
  for (size_t i = 0; i < unknown.size(); ++i) {
    const float* const own = room.last()[i];
    std::copy_n(own, width(), &inputs_[unknown[i] * width()]);
    described_[key(unknown[i])].assign(own, own + width());
  }
}

LinearCall Torso::first_layer(size_t member, const Members& codes) const {
  return {
      first_.all().subspan(member, 1), codes, inputs(), {}, weights_[member][0].bias != nullptr};
}

void Torso::check(const Members& members, std::span<const int64_t> views, Input out) const {
  require(members.count() <= members_.size() && members.size() == views.size());
  require_shape(out, views.size(), members_[0].layer.outputs + vector_width_);
  for (const int64_t view : views) require(static_cast<uint64_t>(view) < views_.size());
}

void Torso::forward(const Members& members, std::span<const int64_t> views, Output out) {
  check(members, views, readable(out));
  const size_t count = first_.outputs();
  for (size_t i = 0; i < members.count(); ++i) {
    if (members.rows(i).empty()) continue;
    Member& own = members_[i];
    if (own.features.size() < views_.codes() * count) {
      const Members codes(own.features.size() / count, views_.codes());
      own.features.resize(views_.codes() * count);
      ops().linear(first_layer(i, codes),
                   {own.features.data(), views_.codes(), count, static_cast<ptrdiff_t>(count)});
    }
    if (std::exchange(own.spent, false)) own.layer.forget();
    ops().cells({own.layer, views_, own.features.data(), members.rows(i), views.data()}, out);
  }
  for (size_t row = 0; row < views.size(); ++row) {
    float* const to = out[row] + out.columns - vector_width_;
    for (size_t i = 0; i < vector_width_; ++i) to[i] = vectors_[views[row] * vector_width_ + i];
  }
}

void Torso::backward(const Members& members, std::span<const int64_t> views, Input out,
                     Input by_out, const MemberGradients& gradients) {
  check(members, views, out);
  require_shape(by_out, out.rows, out.columns);
  const Members codes(0, views_.codes());
  Room room;
  const Output by_features = room.make(views_.codes(), first_.outputs());
  for (size_t i = 0; i < members.count(); ++i) {
    if (members.rows(i).empty()) continue;
    Member& own = members_[i];
    require(own.features.size() == by_features.rows * by_features.columns &&
            own.layer.slots.size() == views_.edges().size());
    own.spent = true;
    ops().cells_backward({own.layer, views_, own.features.data(), members.rows(i), views.data()},
                         out, by_out, by_features.data, gradients[i][1]);
    const Input features{own.features.data(), by_features.rows, by_features.columns,
                         by_features.stride};
    ops().linear_backward(first_layer(i, codes), features, readable(by_features), {}, false,
                          {gradients[i].data(), 1});
  }
}

}  // namespace engine::learning
