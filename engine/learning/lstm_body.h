// An LSTM over consecutive steps. It follows linear_body.h.

// Calls `work(layer, rows)` for blocks of rows that share a step and a member.
template <class Work>
void in_steps(const LstmCall& call, bool backwards, Work work) {
  const size_t count = call.layers.size();
  std::vector<std::vector<uint32_t>> groups(call.steps * count);
  for (size_t member = 0; member < count; ++member) {
    for (const uint32_t row : call.members.rows(member))
      groups[row / call.players % call.steps * count + member].push_back(row);
  }
  for (size_t turn = 0; turn < groups.size(); ++turn) {
    const size_t at = backwards ? groups.size() - 1 - turn : turn;
    for (size_t first = 0; first < groups[at].size(); first += kBlockRows)
      work(call.layers[at % count], block_of(groups[at], first), at / count);
  }
}

// Returns the index of a row's player among those of all worlds.
inline size_t player_of(const LstmCall& call, size_t row) {
  return row / (call.steps * call.players) * call.players + row % call.players;
}

[[gnu::always_inline]] inline void lstm_units(const float* recurrent, float* gates, size_t width,
                                              size_t count, const float* before, float* after) {
  Floats open[4];
#pragma GCC unroll 4
  for (size_t gate = 0; gate < 4; ++gate) {
    const Floats sum = load(gates + gate * width, count) + load(recurrent + gate * width, count);
    open[gate] = gate == 2 ? hyperbolic_tangent(sum) : sigmoid(sum);
    store(open[gate], gates + gate * width, count);
  }
  const Floats cell = fused(open[1], load(before + width, count), open[0] * open[2]);
  store(cell, after + width, count);
  store(open[3] * hyperbolic_tangent(cell), after, count);
}

void lstm_block(const LstmCall& call, Input first, Block& block, const Linear& layer, Rows rows,
                size_t step) {
  const size_t width = layer.inputs;
  for (const uint32_t row : rows) {
    const float* const last =
        step == 0 ? first[player_of(call, row)] : call.after[row - call.players];
    call.starts[row / call.players] ? std::fill_n(call.before[row], 2 * width, 0.0F)
                                    : std::copy_n(last, 2 * width, call.before[row]);
  }
  block.read(rows, {call.before.data, call.before.rows, width, call.before.stride});
  block.forward(layer, rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    float* const gates = call.gates[rows[i]];
    const float* const before = call.before[rows[i]];
    float* const after = call.after[rows[i]];
    size_t at = 0;
    for (; at + kLanes <= width; at += kLanes)
      lstm_units(block.y[i] + at, gates + at, width, kLanes, before + at, after + at);
    if (at < width)
      lstm_units(block.y[i] + at, gates + at, width, width - at, before + at, after + at);
  }
}

void lstm(const LstmCall& call, Input first) {
  Block block(call.layers[0]);
  in_steps(call, false, [&](const Linear& layer, Rows rows, size_t step) {
    lstm_block(call, first, block, layer, rows, step);
  });
}

// `carried` is the gradient of the memory after the step. Its cell's becomes that before it.
[[gnu::always_inline]] inline void lstm_units_backward(const LstmCall& call, size_t row, size_t at,
                                                       size_t count, const float* by_output,
                                                       float* carried, float* by_gates) {
  const size_t width = call.before.columns / 2;
  const float* const gates = call.gates[row] + at;
  const Floats input = load(gates, count);
  const Floats forget = load(gates + width, count);
  const Floats fresh = load(gates + 2 * width, count);
  const Floats output = load(gates + 3 * width, count);
  const Floats squashed = hyperbolic_tangent(load(call.after[row] + width + at, count));
  const Floats by_shown = load(by_output + at, count) + load(carried + at, count);
  const Floats by_cell =
      load(carried + width + at, count) + by_shown * output * (1.0F - squashed * squashed);
  const Floats kept = load(call.before[row] + width + at, count);
  store(by_cell * fresh * input * (1.0F - input), by_gates + at, count);
  store(by_cell * kept * forget * (1.0F - forget), by_gates + width + at, count);
  store(by_cell * input * (1.0F - fresh * fresh), by_gates + 2 * width + at, count);
  store(by_shown * squashed * output * (1.0F - output), by_gates + 3 * width + at, count);
  store(by_cell * forget, carried + width + at, count);
}

void lstm_block_backward(const LstmCall& call, Input by_output, Output by_gates, Padded& carried,
                         Block& block, const Linear& layer, Rows rows) {
  const size_t width = layer.inputs;
  for (size_t i = 0; i < rows.size(); ++i) {
    const size_t row = rows[i];
    float* const own = carried[player_of(call, row)];
    size_t at = 0;
    for (; at + kLanes <= width; at += kLanes)
      lstm_units_backward(call, row, at, kLanes, by_output[row], own, block.y[i]);
    if (at < width) lstm_units_backward(call, row, at, width - at, by_output[row], own, block.y[i]);
    map_row(by_gates[row], by_gates.columns, Same{}, block.y[i]);
  }
  block.backward(layer, rows.size(), width);
  for (size_t i = 0; i < rows.size(); ++i) {
    float* const own = carried[player_of(call, rows[i])];
    map_row(own, width, Same{}, block.x[i]);
    if (call.starts[rows[i] / call.players]) std::fill_n(own, 2 * width, 0.0F);
  }
}

void lstm_backward(const LstmCall& call, Input by_output, Output by_gates, Gradients gradients) {
  const size_t width = by_output.columns;
  Block block(call.layers[0]);
  Padded carried(by_output.rows / call.steps, 2 * width);
  in_steps(call, true, [&](const Linear& layer, Rows rows, size_t /*step*/) {
    lstm_block_backward(call, by_output, by_gates, carried, block, layer, rows);
  });
  const Input outputs{call.before.data, call.before.rows, width, call.before.stride};
  linear_backward({call.layers, call.members, outputs, {}, false}, {},
                  {by_gates.data, by_gates.rows, by_gates.columns, by_gates.stride}, {}, false,
                  gradients);
}
