// Python's view of the networks in training. They keep the GIL.
#include "bindings/arrays.h"
#include "learning/heads.h"
#include "learning/torso.h"

namespace engine::bindings {
namespace {

using learning::Members;
using learning::require;
using In = const Rows<const float>&;
using Out = const Rows<float>&;
using Indices = const Array<const int64_t, 1>&;
using Column = const Array<float, 1>&;
using Starts = const Array<const bool, 2>&;
using Numbers = nb::ndarray<float, nb::c_contig, nb::device::cpu>;
// By member: each layer's weight, and then its bias or None.
using Parameters = std::vector<std::vector<std::optional<Numbers>>>;

// An array that needed converting would be a copy, and what is written to it would be lost.
const auto kWritten = nb::arg().noconvert();
const auto kRead = nb::arg();

// Keeps the arrays alive for a part of a network, which reads them at each refresh.
template <class Part>
struct Holding {
  template <class... Rest>
  explicit Holding(const Parameters& given, const Rest&... rest)
      : arrays(given), part(weights(), rest...) {}

  learning::MemberWeights weights() const {
    learning::MemberWeights members;
    for (const auto& own : arrays) {
      members.emplace_back();
      for (size_t i = 0; i + 1 < own.size(); i += 2) {
        const auto &weight = own[i], &bias = own[i + 1];
        if (!weight) throw std::invalid_argument("A layer has no weight.");
        const size_t rows = weight->ndim() > 0 ? weight->shape(0) : 1;
        require(rows > 0 && (!bias || bias->size() == rows));
        const size_t columns = weight->size() / rows;
        members.back().push_back({{weight->data(), rows, columns, static_cast<ptrdiff_t>(columns)},
                                  bias ? bias->data() : nullptr});
      }
    }
    return members;
  }

  // A member with no rows has an empty list, and the others have `layers` pairs.
  learning::MemberGradients gradients(const Members& members, const Parameters& given,
                                      size_t layers) const {
    require(given.size() == members.count() && given.size() <= arrays.size());
    learning::MemberGradients all(given.size());
    for (size_t member = 0; member < given.size(); ++member) {
      const auto& own = given[member];
      require(own.size() == (members.rows(member).empty() ? 0 : 2 * layers));
      const auto room = [&](size_t i) {
        const auto& like = arrays[member][i];
        require(like ? own[i] && own[i]->size() == like->size() : !own[i]);
        return own[i] ? own[i]->data() : nullptr;
      };
      for (size_t i = 0; i < own.size(); i += 2) all[member].push_back({room(i), room(i + 1)});
    }
    return all;
  }

  Parameters arrays;
  Part part;
};

template <class Value>
nb::object copied(const Value* values, size_t rows, size_t columns) {
  auto* const data = const_cast<Value*>(values);  // NOLINT: the copy is the one that is written.
  return nb::ndarray<nb::numpy, Value>(data, {rows, columns}).cast(nb::rv_policy::copy);
}

// Puts each view's vectors side by side.
nets::Input joined(const std::vector<nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>>& vectors,
                   size_t views, learning::Room& room) {
  size_t width = 0;
  for (const auto& each : vectors) {
    require(views > 0 && each.size() % views == 0 &&
            (each.dtype() == nb::dtype<float>() || each.dtype() == nb::dtype<double>()));
    width += each.size() / views;
  }
  const nets::Output all = room.make(views, width);
  size_t first = 0;
  for (const auto& each : vectors) {
    const auto copy = [&, own = each.size() / views](const auto* from) {
      for (size_t view = 0; view < views; ++view) {
        for (size_t i = 0; i < own; ++i) all[view][first + i] = static_cast<float>(*from++);
      }
      first += own;
    };
    each.dtype() == nb::dtype<float>() ? copy(static_cast<const float*>(each.data()))
                                       : copy(static_cast<const double*>(each.data()));
  }
  return learning::readable(all);
}

void add_torso(nb::module_& module) {
  using Torso = Holding<learning::Torso>;
  using Vectors = std::vector<nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>>;
  nb::class_<Torso>(module, "Torso")
      .def(
          "__init__",
          [](Torso* self, const Parameters& members, bool by_feature,
             const nb::callable& describe) {
            new (self)
                Torso(members, by_feature, [=](std::span<const uint8_t> cells, nets::Output out) {
                  const nb::object given =
                      describe(copied(cells.data(), out.rows, cells.size() / out.rows));
                  const auto inputs = nb::cast<Array<const float, 2>>(given);
                  require(inputs.shape(0) == out.rows && inputs.shape(1) == out.columns);
                  std::copy_n(inputs.data(), inputs.size(), out.data);
                });
          },
          kWritten, kRead, kRead)
      .def("refresh", [](Torso& self, size_t count) { self.part.refresh(count); })
      .def("clear", [](Torso& self) { self.part.clear(); })
      .def("add",
           [](Torso& self, const Array<const uint8_t, 5>& bytes, const Vectors& vectors) {
             learning::Room room;
             const size_t first = self.part.views().size();
             self.part.add({bytes.data(), bytes.shape(0), bytes.shape(1), bytes.shape(2),
                            bytes.shape(3), bytes.shape(4)},
                           joined(vectors, bytes.shape(0), room));
             return first;
           })
      .def("inputs",
           [](const Torso& self) {
             const nets::Input inputs = self.part.inputs();
             return copied(inputs.data, inputs.rows, inputs.columns);
           })
      .def("codes",
           [](const Torso& self, Indices chosen) {
             const learning::Views& views = self.part.views();
             std::vector<int64_t> codes(chosen.size() * views.places());
             for (size_t i = 0; i < chosen.size(); ++i) {
               require(static_cast<uint64_t>(chosen(i)) < views.size());
               views.write_codes(chosen(i), &codes[i * views.places()]);
             }
             return copied(codes.data(), chosen.size(), views.places());
           })
      .def(
          "forward",
          [](Torso& self, const Members& members, Indices views, Out out) {
            self.part.forward(members, {views.data(), views.size()}, matrix(out));
          },
          kRead, kRead, kWritten)
      .def(
          "backward",
          [](Torso& self, const Members& members, Indices views, In out, In by_out,
             const Parameters& gradients) {
            self.part.backward(members, {views.data(), views.size()}, matrix(out), matrix(by_out),
                               self.gradients(members, gradients, 2));
          },
          kRead, kRead, kRead, kRead, kWritten);
}

void add_recurrence(nb::module_& module) {
  using Recurrence = Holding<learning::Recurrence>;
  const auto flags = [](Starts starts) -> nets::Matrix<const bool> {
    return {starts.data(), starts.shape(0), starts.shape(1),
            static_cast<ptrdiff_t>(starts.shape(1))};
  };
  nb::class_<Recurrence>(module, "Recurrence")
      .def(nb::init<const Parameters&>(), kWritten)
      .def("refresh", [](Recurrence& self, size_t count) { self.part.refresh(count); })
      .def(
          "forward",
          [=](Recurrence& self, const Members& members, In x, Starts starts, Out after, In first,
              Out out) {
            self.part.forward(members, matrix(x), flags(starts), matrix(first), matrix(out),
                              matrix(after));
          },
          kRead, kRead, kRead, kWritten, kRead, kWritten)
      .def(
          "backward",
          [=](Recurrence& self, const Members& members, In x, Starts starts, Out after, In by_out,
              Out by_x, const Parameters& gradients) {
            self.part.backward(members, matrix(x), flags(starts), matrix(after), matrix(by_out),
                               matrix(by_x), self.gradients(members, gradients, 2));
          },
          kRead, kRead, kRead, kRead, kRead, kWritten, kWritten);
}

template <class Value>
Value* for_rows(const Members& members, const Array<Value, 1>& column) {
  require(column.size() == members.size());
  return column.data();
}

void add_heads(nb::module_& module) {
  using Heads = Holding<learning::Heads>;
  const auto rated = [](const Members& rows, Column log_prob, Column entropy, Column value) {
    return learning::Heads::Rated{for_rows(rows, log_prob), for_rows(rows, entropy),
                                  for_rows(rows, value)};
  };
  nb::class_<Heads>(module, "Heads")
      .def(nb::init<const Parameters&>(), kWritten)
      .def("refresh", [](Heads& self, size_t count) { self.part.refresh(count); })
      .def(
          "act",
          [](Heads& self, const Members& rows, In features, Column draws,
             const Array<int64_t, 1>& actions, Column log_probs) {
            self.part.act(rows, matrix(features), for_rows(rows, draws), for_rows(rows, actions),
                          for_rows(rows, log_probs));
          },
          kRead, kRead, kRead, kWritten, kWritten)
      .def(
          "values",
          [](Heads& self, const Members& rows, In features, In extra, Column out) {
            self.part.values(rows, matrix(features), matrix(extra), for_rows(rows, out));
          },
          kRead, kRead, kRead, kWritten)
      .def(
          "forward",
          [=](Heads& self, const Members& rows, In features, In extra, Indices actions, Out logits,
              Column log_prob, Column entropy, Column value) {
            self.part.forward(rows, matrix(features), matrix(extra), for_rows(rows, actions),
                              matrix(logits), rated(rows, log_prob, entropy, value));
          },
          kRead, kRead, kRead, kRead, kWritten, kWritten, kWritten, kWritten)
      .def(
          "backward",
          [=](Heads& self, const Members& rows, In features, In extra, Indices actions, In logits,
              In by_logits, Column by_log_prob, Column by_entropy, Column by_value, Out by_features,
              const Parameters& gradients) {
            self.part.backward(rows, matrix(features), matrix(extra), for_rows(rows, actions),
                               matrix(logits), matrix(by_logits),
                               rated(rows, by_log_prob, by_entropy, by_value), matrix(by_features),
                               self.gradients(rows, gradients, 4));
          },
          kRead, kRead, kRead, kRead, kRead, kRead, kRead, kRead, kRead, kWritten, kWritten);
}

}  // namespace

void add_learning(nb::module_& module) {
  nb::class_<Members>(module, "Members")
      .def("__init__",
           [](Members* self, Indices members, size_t count) {
             new (self) Members({members.data(), members.size()}, count);
           })
      .def("sizes", [](const Members& self) {
        std::vector<size_t> sizes(self.count());
        for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = self.rows(i).size();
        return sizes;
      });
  add_torso(module);
  add_recurrence(module);
  add_heads(module);
}

}  // namespace engine::bindings
