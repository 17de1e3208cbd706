// A player's picture and vectors, as features: a layer on each cell alone, and a linear one on all.
// Sizes that do not fit throw std::invalid_argument.
#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "learning/weights.h"

namespace engine::learning {

class Torso {
 public:
  // Is given some cells' bytes, and writes the first layer's inputs for each.
  using Describe = std::function<void(std::span<const uint8_t> cells, Output inputs)>;

  // Each member has the two layers. The first has a ReLU if it has a bias.
  Torso(MemberWeights members, bool by_feature, Describe describe);

  // Copies the weights of the first so many members again.
  void refresh(size_t count);
  // Forgets all views.
  void clear();
  // Keeps some views, each with a row of `vectors`, which may have no columns.
  void add(const Pictures& pictures, Input vectors);

  const Views& views() const { return views_; }
  Input inputs() const { return {inputs_.data(), views_.codes(), width(), std::ssize(blank_)}; }

  // Writes each row's features, and then its vectors' numbers, each shrunk by a logarithm.
  void forward(const Members& members, std::span<const int64_t> views, Output out);
  // Takes what the last `forward` did.
  void backward(const Members& members, std::span<const int64_t> views, Input out, Input by_out,
                const MemberGradients& gradients);

 private:
  struct Member {
    CellLinear layer;
    std::vector<float> features;  // By code, for the codes so far.
    bool spent = false;           // Whether its table holds gradients.
  };

  size_t width() const { return blank_.size(); }
  void describe_new_codes(size_t first);
  LinearCall first_layer(size_t member, const Members& codes) const;
  void check(const Members& members, std::span<const int64_t> views, Input out) const;

  MemberWeights weights_;
  bool by_feature_;
  Describe describe_;
  MemberLinears first_;
  std::vector<Member> members_;
  Views views_;
  std::vector<float> blank_;
  std::vector<float> inputs_;  // By code.
  std::vector<float> vectors_;
  size_t vector_width_ = 0;
  // Codes are given anew for each batch, so that no result depends on earlier ones.
  std::unordered_map<std::string, std::vector<float>> described_;
};

}  // namespace engine::learning
