#include "learning/heads.h"

#include <numeric>

namespace engine::learning {

void Recurrence::refresh(size_t count) {
  of_input_.refresh(count);
  of_output_.refresh(count);
}

LstmCall Recurrence::call(const Members& members, Input x, Matrix<const bool> starts,
                          Output after) const {
  const size_t frames = starts.rows * starts.columns;
  require(frames > 0 && members.size() > 0 && members.size() % frames == 0);
  require_shape(x, members.size(), of_input_.inputs());
  require_shape(after, x.rows, 2 * of_output_.inputs());
  require(gates_.last().rows == x.rows);
  return {of_output_.of(members), members,        starts.columns, x.rows / frames, starts.data,
          gates_.last(),          before_.last(), after};
}

void Recurrence::forward(const Members& members, Input x, Matrix<const bool> starts, Input first,
                         Output out, Output after) {
  const size_t width = of_output_.inputs();
  gates_.make(x.rows, 4 * width);
  before_.make(x.rows, 2 * width);
  const LstmCall steps = call(members, x, starts, after);
  require_shape(first, x.rows / steps.steps, 2 * width);
  require_shape(out, x.rows, x.columns + width);
  ops().linear({of_input_.of(members), members, x, {}, false}, steps.gates);
  ops().lstm(steps, first);
  for (size_t row = 0; row < x.rows; ++row) {
    if (x.data != out.data) std::copy_n(x[row], x.columns, out[row]);
    std::copy_n(after[row], width, out[row] + x.columns);
  }
}

void Recurrence::backward(const Members& members, Input x, Matrix<const bool> starts, Output after,
                          Input by_out, Output by_x, const MemberGradients& gradients) {
  const size_t width = of_output_.inputs();
  const LstmCall steps = call(members, x, starts, after);
  require_shape(by_out, x.rows, x.columns + width);
  require_shape(by_x, x.rows, x.columns);
  const Output by_gates = by_gates_.make(x.rows, 4 * width);
  ops().lstm_backward(steps, columns_of(by_out, x.columns, width), by_gates,
                      of_output_.own(gradients));
  for (size_t row = 0; row < x.rows; ++row) std::copy_n(by_out[row], x.columns, by_x[row]);
  ops().linear_backward({of_input_.of(members), members, x, {}, false}, {}, readable(by_gates),
                        by_x, true, of_input_.own(gradients));
}

Heads::Heads(const MemberWeights& members)
    : hidden_(members, 0),
      last_(members, 1),
      critic_(members, 2),
      value_(members, 3),
      units_(members, 4) {
  require(last_.inputs() == hidden_.outputs() && value_.inputs() == critic_.outputs() &&
          value_.outputs() == 1 && critic_.inputs() >= hidden_.inputs());
}

void Heads::refresh(size_t count) {
  for (MemberLinears* each : {&hidden_, &last_, &critic_, &value_, &units_}) each->refresh(count);
}

void Heads::policy(const Members& members, Input features, Output logits) {
  require_shape(features, members.size(), hidden_.inputs());
  require_shape(logits, features.rows, last_.outputs());
  const Output hidden = of_policy_.make(features.rows, hidden_.outputs());
  ops().linear({hidden_.of(members), members, features, {}, true}, hidden);
  ops().linear({last_.of(members), members, readable(hidden), {}, false}, logits);
  ops().softmax(readable(logits), shares_.make(logits.rows, logits.columns),
                log_totals_.make(logits.rows, 1).data);
}

void Heads::act(const Members& members, Input features, const float* draws, int64_t* actions,
                float* log_probs) {
  const Output logits = logits_.make(features.rows, last_.outputs());
  policy(members, features, logits);
  for (size_t row = 0; row < logits.rows; ++row) {
    const float* const shares = shares_.last()[row];
    // The draw is scaled by the sum as it is rounded, so an action with no chance is never taken.
    const float drawn = draws[row] * std::accumulate(shares, shares + logits.columns, 0.0F);
    float bound = 0;
    int64_t action = 0;
    for (size_t i = 0; i + 1 < logits.columns; ++i) action += (bound += shares[i]) < drawn ? 1 : 0;
    actions[row] = action;
    log_probs[row] = logits[row][action] - *log_totals_.last()[row];
  }
}

void Heads::values(const Members& members, Input features, Input extra, float* out) {
  require_shape(features, members.size(), hidden_.inputs());
  require_shape(extra, features.rows, critic_.inputs() - features.columns);
  const Output hidden = of_critic_.make(features.rows, critic_.outputs());
  ops().linear({critic_.of(members), members, features, extra, true}, hidden);
  ops().linear({value_.of(members), members, readable(hidden), {}, false},
               {out, hidden.rows, 1, 1});
  for (size_t member = 0; member < members.count(); ++member) {
    const Linear& units = units_.all()[member];
    for (const uint32_t row : members.rows(member))
      out[row] = out[row] * units.forward[0].values[0] + units.bias[0].values[0];
  }
}

void Heads::forward(const Members& members, Input features, Input extra, const int64_t* actions,
                    Output logits, Rated out) {
  policy(members, features, logits);
  values(members, features, extra, out.value);
  for (size_t row = 0; row < logits.rows; ++row) {
    require(static_cast<uint64_t>(actions[row]) < logits.columns);
    const float log_total = *log_totals_.last()[row];
    out.log_prob[row] = logits[row][actions[row]] - log_total;
    float entropy = 0;
    for (size_t i = 0; i < logits.columns; ++i)
      entropy += shares_.last()[row][i] * (log_total - logits[row][i]);
    out.entropy[row] = entropy;
  }
}

void Heads::backward(const Members& members, Input features, Input extra, const int64_t* actions,
                     Input logits, Input by_logits, Rated by_out, Output by_features,
                     const MemberGradients& gradients) {
  const size_t rows = members.size();
  require(of_policy_.last().rows == rows && of_critic_.last().rows == rows);
  require_shape(features, rows, hidden_.inputs());
  require_shape(extra, rows, critic_.inputs() - features.columns);
  require_shape(logits, rows, last_.outputs());
  require_shape(by_features, rows, features.columns);
  if (by_logits.columns > 0) require_shape(by_logits, rows, logits.columns);

  Output by_last = logits_.make(rows, logits.columns);
  for (size_t row = 0; row < rows; ++row) {
    const float* const shares = shares_.last()[row];
    const float* const own = logits[row];
    float* const to = by_last[row];
    const float mean = std::inner_product(shares, shares + logits.columns, own, 0.0F);
    const float by_log_prob = by_out.log_prob[row];
    const float by_entropy = by_out.entropy[row];
    for (size_t i = 0; i < logits.columns; ++i)
      to[i] = shares[i] * (by_entropy * (mean - own[i]) - by_log_prob);
    for (size_t i = 0; i < by_logits.columns; ++i) to[i] += by_logits[row][i];
    require(static_cast<uint64_t>(actions[row]) < logits.columns);
    to[actions[row]] += by_log_prob;
  }
  const auto through = [&](const MemberLinears& first, const MemberLinears& second, Input hidden,
                           Input more, bool adds) {
    const Output by_hidden = by_hidden_.make(rows, hidden.columns);
    ops().linear_backward({second.of(members), members, hidden, {}, false}, {}, readable(by_last),
                          by_hidden, false, second.own(gradients));
    ops().linear_backward({first.of(members), members, features, more, true}, hidden,
                          readable(by_hidden), by_features, adds, first.own(gradients));
  };
  through(hidden_, last_, readable(of_policy_.last()), {}, false);

  by_last = logits_.make(rows, 1);
  for (size_t member = 0; member < members.count(); ++member) {
    const float spread = units_.all()[member].forward[0].values[0];
    for (const uint32_t row : members.rows(member)) *by_last[row] = by_out.value[row] * spread;
  }
  through(critic_, value_, readable(of_critic_.last()), extra, true);
}

}  // namespace engine::learning
