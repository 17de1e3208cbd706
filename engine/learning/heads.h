// What follows a torso: an LSTM, and the policy's and the critic's two layers each. Sizes that do
// not fit throw std::invalid_argument. A `backward` takes what the last `forward` did.
#pragma once

#include "learning/weights.h"

namespace engine::learning {

class Recurrence {
 public:
  // Each member has the gates' layer for the input, and that for the last output.
  explicit Recurrence(const MemberWeights& members)
      : of_input_(members, 0), of_output_(members, 1) {
    require(of_input_.outputs() == of_output_.outputs() &&
            of_output_.outputs() == 4 * of_output_.inputs());
  }

  void refresh(size_t count);
  // Rows are by world, step and player, and `starts` by world and step. A row of `out` is that of
  // `x`, and then the output. `after` is each row's memory.
  void forward(const Members& members, Input x, Matrix<const bool> starts, Input first, Output out,
               Output after);
  void backward(const Members& members, Input x, Matrix<const bool> starts, Output after,
                Input by_out, Output by_x, const MemberGradients& gradients);

 private:
  LstmCall call(const Members& members, Input x, Matrix<const bool> starts, Output after) const;

  MemberLinears of_input_;
  MemberLinears of_output_;
  Room gates_;
  Room before_;
  Room by_gates_;
};

class Heads {
 public:
  // A column for each, with a row for each player.
  struct Rated {
    float* log_prob;
    float* entropy;
    float* value;
  };

  // Each member has the policy's layers, the critic's, and one from that to the rewards' units.
  explicit Heads(const MemberWeights& members);

  void refresh(size_t count);
  // Picks each row's action by a uniform draw.
  void act(const Members& members, Input features, const float* draws, int64_t* actions,
           float* log_probs);
  // `extra` is what the critic gets beside the features.
  void values(const Members& members, Input features, Input extra, float* out);
  void forward(const Members& members, Input features, Input extra, const int64_t* actions,
               Output logits, Rated out);
  // `by_logits` may have no columns.
  void backward(const Members& members, Input features, Input extra, const int64_t* actions,
                Input logits, Input by_logits, Rated by_out, Output by_features,
                const MemberGradients& gradients);

 private:
  void policy(const Members& members, Input features, Output logits);

  MemberLinears hidden_;
  MemberLinears last_;
  MemberLinears critic_;
  MemberLinears value_;
  MemberLinears units_;
  Room of_policy_;
  Room of_critic_;
  Room logits_;
  Room shares_;
  Room log_totals_;
  Room by_hidden_;
};

}  // namespace engine::learning
