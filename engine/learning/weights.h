// The weights that torch holds, which a part of a network copies when it is refreshed.
#pragma once

#include <algorithm>
#include <stdexcept>

#include "learning/layers.h"

namespace engine::learning {

// `bias` may be null.
struct Weights {
  Input weight;
  const float* bias = nullptr;
};

inline void require(bool holds) {
  if (!holds) throw std::invalid_argument("The arrays do not fit the network.");
}

template <class Value>
void require_shape(Matrix<Value> matrix, size_t rows, size_t columns) {
  require(matrix.rows == rows && matrix.columns == columns);
}

template <class Value>
Matrix<const float> readable(Matrix<Value> matrix) {
  return {matrix.data, matrix.rows, matrix.columns, matrix.stride};
}

template <class Value>
Matrix<Value> columns_of(Matrix<Value> matrix, size_t first, size_t count) {
  return {matrix.data + first, matrix.rows, count, matrix.stride};
}

// Memory that is kept from call to call, since fresh memory costs more than filling it.
class Room {
 public:
  Output make(size_t rows, size_t columns) {
    values_.resize(std::max(values_.size(), rows * columns));
    return last_ = {values_.data(), rows, columns, static_cast<ptrdiff_t>(columns)};
  }
  Output last() const { return last_; }

 private:
  std::vector<float> values_;
  Output last_;
};

// One linear layer of each member.
class MemberLinears {
 public:
  // Takes layer `index` of each member's list.
  MemberLinears(const std::vector<std::vector<Weights>>& members, size_t index) : index_(index) {
    require(!members.empty());
    for (const std::vector<Weights>& own : members) {
      require(index < own.size() && own[index].weight.rows > 0 && own[index].weight.columns > 0);
      sources_.push_back(own[index]);
      require_shape(own[index].weight, outputs(), inputs());
    }
    layers_.resize(members.size());
    refresh(members.size());
  }

  size_t inputs() const { return sources_[0].weight.columns; }
  size_t outputs() const { return sources_[0].weight.rows; }

  void refresh(size_t count) {
    for (size_t i = 0; i < std::min(count, layers_.size()); ++i)
      layers_[i].load(sources_[i].weight, sources_[i].bias);
  }

  Layers all() const { return layers_; }
  Layers of(const Members& members) const {
    require(members.count() > 0 && members.count() <= layers_.size());
    return {layers_.data(), members.count()};
  }

  // Picks this layer's out of each member's list.
  std::vector<Gradient> own(const std::vector<std::vector<Gradient>>& all) const {
    std::vector<Gradient> gradients;
    gradients.reserve(all.size());
    for (const auto& each : all) gradients.push_back(each.empty() ? Gradient{} : each[index_]);
    return gradients;
  }

 private:
  size_t index_;
  std::vector<Weights> sources_;
  std::vector<Linear> layers_;
};

// By member, then layer.
using MemberWeights = std::vector<std::vector<Weights>>;
using MemberGradients = std::vector<std::vector<Gradient>>;

}  // namespace engine::learning
