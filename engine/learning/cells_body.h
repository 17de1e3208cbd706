// A linear layer over the cells of `Views`. It follows linear_body.h.

using Part = CellLinear::Part;
constexpr size_t kWide = CellLinear::kWide;

// A `Part` in registers.
struct Sums {
  static constexpr size_t kVectors = kWide / kLanes;

  [[gnu::always_inline]] void add_difference(const Part& more, const Part& less) {
#pragma GCC unroll 16
    for (size_t v = 0; v < kVectors; ++v)
      own[v] += load(more.values + v * kLanes) - load(less.values + v * kLanes);
  }
  [[gnu::always_inline]] void add(float times, const Part& part) {
#pragma GCC unroll 16
    for (size_t v = 0; v < kVectors; ++v)
      own[v] = fused(splat(times), load(part.values + v * kLanes), own[v]);
  }
  [[gnu::always_inline]] void add_to(float times, Part& part) const {
#pragma GCC unroll 16
    for (size_t v = 0; v < kVectors; ++v)
      store(fused(splat(times), own[v], load(part.values + v * kLanes)), part.values + v * kLanes);
  }
  [[gnu::always_inline]] void write(Part& part) const {
#pragma GCC unroll 16
    for (size_t v = 0; v < kVectors; ++v) store(own[v], part.values + v * kLanes);
  }
  // Adds the products to the lanes of `total`.
  [[gnu::always_inline]] void add_products(const Part& part, float* total) const {
    Floats halves[2] = {load(total), {}};
#pragma GCC unroll 16
    for (size_t v = 0; v < kVectors; ++v)
      halves[v % 2] = fused(own[v], load(part.values + v * kLanes), halves[v % 2]);
    store(halves[0] + halves[1], total);
  }
  [[gnu::always_inline]] static Sums of(const Part& part) {
    Sums sums;
#pragma GCC unroll 16
    for (size_t v = 0; v < kVectors; ++v) sums.own[v] = load(part.values + v * kLanes);
    return sums;
  }

  Floats own[kVectors];
};

constexpr uint32_t kNoSlot = CodeIndex::kNone;

// Gives a slot to each edge of the call's views that has none. Returns the first new slot.
size_t give_slots(const CellCall& call) {
  CellLinear& layer = call.layer;
  const size_t known = layer.edges.size();
  layer.slots.resize(call.views.edges().size(), kNoSlot);
  layer.edges.resize(layer.slots.size() + 1);
  uint32_t* const slots = layer.slots.data();
  uint32_t* const edges = layer.edges.data();
  auto count = static_cast<uint32_t>(known);
  for (const uint32_t row : call.rows) {
    const int64_t view = call.view_of_row[row];
    // No branch: which edges are new cannot be foreseen.
    for (const uint32_t *edge = call.views.starts(view).data(),
                        *end = std::to_address(call.views.ends(view).end());
         edge != end; ++edge) {
      const uint32_t slot = std::min(slots[*edge], count);
      edges[count] = *edge;
      slots[*edge] = slot;
      count += slot == count ? 1 : 0;
    }
  }
  layer.edges.resize(count);
  layer.table.resize(std::max(layer.table.size(), count * layer.bias.size()));
  return known;
}

struct Slot {
  Views::Edge edge;
  uint32_t index;
};

// Returns the slots from `first` on, by their edges' places, so that each place's weights are read
// from the nearest cache.
std::vector<Slot> by_place(const CellCall& call, size_t first) {
  const std::span<const Views::Edge> edges = call.views.edges();
  const std::span<const uint32_t> own = std::span(call.layer.edges).subspan(first);
  std::vector<uint32_t> firsts(call.layer.places + 1);
  std::vector<Slot> order(own.size());
  for (const uint32_t edge : own) ++firsts[edges[edge].place + 1];
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  for (const uint32_t edge : own)
    order[firsts[edges[edge].place]++] = {edges[edge], static_cast<uint32_t>(first++)};
  return order;
}

// A count of features that the compiler knows, as it does the default's, makes no loop.
constexpr size_t kUsualFeatures = 8;

template <size_t kFeatures>
void fill_slots(const CellCall& call, std::span<const Slot> slots, const Part* tails, Part* table) {
  const size_t count = kFeatures != 0 ? kFeatures : call.layer.features;
  const size_t parts = call.layer.bias.size();
  const float* const features = call.features;
  const float* const common = features + call.views.commonest() * count;
  for (const auto& [edge, slot] : slots) {
    const float* const own = features + edge.code * count;
    const Part* const weights = tails + edge.place * count;
    Sums sums = {};
#pragma GCC unroll 8
    for (size_t f = 0; f < count; ++f) sums.add(own[f] - common[f], weights[f]);
    sums.write(table[slot * parts]);
  }
}

void cells(const CellCall& call, Output out) {
  const Views& views = call.views;
  CellLinear& layer = call.layer;
  const std::vector<Slot> fresh = by_place(call, give_slots(call));
  const size_t count = layer.features;
  const size_t parts = layer.bias.size();
  const float* const common = call.features + views.commonest() * count;
  const uint32_t* const slots = layer.slots.data();
  for (size_t part = 0; part < parts; ++part) {
    const Part* const tails = &layer.tails[part * layer.places * count];
    Part* const table = layer.table.data() + (layer.table.empty() ? 0 : part);
    (count == kUsualFeatures ? fill_slots<kUsualFeatures> : fill_slots<0>)(call, fresh, tails,
                                                                           table);
    Part plain = layer.bias[part];
    for (size_t f = 0; f < count; ++f) Sums::of(tails[f]).add_to(common[f], plain);
    const size_t width = std::min(kWide, layer.outputs - part * kWide);
    for (const uint32_t row : call.rows) {
      const int64_t view = call.view_of_row[row];
      Sums sums = Sums::of(plain);
      // A run's two rows nearly cancel, so they go together. Only the last run can lack an end.
      const uint32_t* start = views.starts(view).data();
      for (const uint32_t end : views.ends(view))
        sums.add_difference(table[slots[*start++] * parts], table[slots[end] * parts]);
      if (start != views.ends(view).data()) sums.add(1, table[slots[*start] * parts]);
      Part whole;
      sums.write(whole);
      map_row(out[row] + part * kWide, width, Rectified{}, whole.values);
    }
  }
}

// Leaves each edge's gradient in its slot of the table, and returns the sum of the rows' own.
Part spread(const CellCall& call, Input out, Input by_out) {
  Part* const table = call.layer.table.data();
  const uint32_t* const slots = call.layer.slots.data();
  std::fill_n(table, call.layer.edges.size(), Part{});
  Part total = {};
  Part passed = {};
  for (const uint32_t row : call.rows) {
    const int64_t view = call.view_of_row[row];
    map_row(passed.values, out.columns, Passed{}, by_out[row], out[row]);
    const Sums own = Sums::of(passed);
    own.add_to(1, total);
    for (const uint32_t edge : call.views.starts(view)) own.add_to(1, table[slots[edge]]);
    for (const uint32_t edge : call.views.ends(view)) own.add_to(-1, table[slots[edge]]);
  }
  return total;
}

// The call's rows must have slots, as they do after `cells`.
void cells_backward(const CellCall& call, Input out, Input by_out, float* by_features,
                    Gradient gradient) {
  const Views& views = call.views;
  const CellLinear& layer = call.layer;
  const size_t count = layer.features;
  const size_t inputs = count * layer.places;
  const size_t common = views.commonest() * count;
  const std::vector<Slot> order = by_place(call, 0);
  // Each feature's gradient, still spread over lanes. The last ones are for what lies under a view.
  std::vector<float> lanes((views.codes() + 1) * count * kLanes);
  float* const under = &lanes[views.codes() * count * kLanes];
  std::vector<Part> running(count);
  const float* const features = call.features;
  const Part* const table = layer.table.data();
  for (size_t first = 0; first < layer.outputs; first += kWide) {
    const Part* const tails = &layer.tails[first / kWide * inputs];
    const size_t width = std::min(kWide, layer.outputs - first);
    const Part total = spread(call, {out.data + first, out.rows, width, out.stride},
                              {by_out.data + first, out.rows, width, by_out.stride});
    std::copy_n(total.values, width, gradient.bias + first);
    // A weight is in the tails of its place and of all before it, so its gradient is a running sum.
    for (size_t f = 0; f < count; ++f) {
      running[f] = {};
      Sums::of(total).add_to(features[common + f], running[f]);
      Sums::of(total).add_products(tails[f], under + f * kLanes);
    }
    auto slot = order.begin();
    for (size_t place = 0; place < layer.places; ++place) {
      const auto end =
          std::find_if(slot, order.end(), [=](const Slot& s) { return s.edge.place != place; });
      const std::span<const Slot> here(std::exchange(slot, end), end);
      // A feature's sums, and then its weights, stay in registers while the place's edges pass.
      for (size_t f = 0; f < count; ++f) {
        Sums sums = Sums::of(running[f]);
        for (const auto& [edge, index] : here)
          sums.add(features[edge.code * count + f] - features[common + f], table[index]);
        sums.write(running[f]);
        const Sums weights = Sums::of(tails[place * count + f]);
        for (const auto& [edge, index] : here)
          weights.add_products(table[index], &lanes[(edge.code * count + f) * kLanes]);
      }
      for (size_t f = 0; f < count; ++f) {
        float* column = gradient.weight + first * inputs + layer.input(place, f);
#pragma GCC unroll 8
        for (size_t i = 0; i < width; ++i, column += inputs) *column = running[f].values[i];
      }
    }
  }
  const auto total_of = [](const float* from) {
    return std::accumulate(from, from + kLanes, 0.0F);
  };
  for (size_t f = 0; f < count; ++f) {
    float rest = 0;
    for (size_t at = f; at < views.codes() * count; at += count)
      rest += by_features[at] = total_of(&lanes[at * kLanes]);
    by_features[common + f] = total_of(under + f * kLanes) - rest;
  }
}
