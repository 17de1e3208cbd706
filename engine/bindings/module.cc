// Python's view of a batch. Every array's size is checked here, before the GIL is let go.
#include <numeric>
#include <span>

#include "batch/batch.h"
#include "bindings/bindings.h"
#include "bindings/targets.h"
#include "vectors.h"

namespace engine::bindings {
namespace {

template <class... Traits>
using Array = nb::ndarray<nb::c_contig, nb::device::cpu, Traits...>;
// Its observations, their form, its counter, and the bytes of a part.
using OutputPlan = std::tuple<std::vector<std::string>,
                              std::optional<std::shared_ptr<const CellForm>>, int, size_t>;
// A kind's name, its states, and the most objects that it has.
using KindPlan = std::tuple<std::string, std::vector<std::string>, int>;
using FormOrNone = std::shared_ptr<const CellForm>;
using Failures = std::vector<std::tuple<int, bool, std::string>>;

template <class Given>
auto* checked_data(const Given& array, size_t bytes) {
  if (array.nbytes() != bytes)
    throw std::invalid_argument("An array has the wrong size for this batch.");
  return array.data();
}

ObjectKind kind_of(const KindPlan& plan) {
  return {std::get<0>(plan), std::get<1>(plan), std::get<2>(plan)};
}

// An output is an `OutputPlan`, or a `KindPlan` with the number of a field.
Output output_of(nb::handle plan, int players) {
  if (nb::len(plan) == 2) {
    const ObjectKind kind = kind_of(nb::cast<KindPlan>(plan[0]));
    const auto field = static_cast<ObjectField>(nb::cast<int>(plan[1]));
    return {{}, nullptr, -1, 1, ObjectList::bytes(field, kind.most), kind, field};
  }
  const auto [names, form, counter, bytes] = nb::cast<OutputPlan>(plan);
  const int parts = counter < 0 ? static_cast<int>(names.size()) : players;
  return {names, form.value_or(nullptr), counter, parts, counter < 0 ? bytes : sizeof(int64_t)};
}

nb::object new_array(const Shape& shape, const char* dtype) {
  return nb::module_::import_("numpy").attr("empty")(shape, dtype);
}

class PythonBatch {
 public:
  PythonBatch(int rows, int players, int threads, int64_t frame_skip, int64_t max_frames,
              std::vector<std::map<std::string, int>> actions, const nb::dict& outputs,
              bool gathers_events,
              const std::vector<std::tuple<std::string, std::string, int>>& counted)
      : batch_([&] {
          BatchConfig config{rows,       players,        threads,
                             frame_skip, max_frames,     std::move(actions),
                             {},         gathers_events, {}};
          for (const nb::handle plan : outputs.values())
            config.outputs.push_back(output_of(plan, players));
          for (const auto& [event, field, counter] : counted)
            config.counted.push_back({event, field, counter});
          return config;
        }()) {
    for (size_t place = 0; const nb::handle key : outputs.keys()) places_[key] = place++;
  }

  void assign(const std::shared_ptr<const CompiledGame>& game, const std::vector<int>& rows,
              const std::vector<std::string>& streams) {
    const Turn turn(user_);
    for (size_t i = 0; i < rows.size(); ++i) batch_.assign(rows[i], game, streams.at(i));
  }

  Failures reset(nb::handle rows, const Array<const int64_t>& indices) {
    const int64_t* data = checked_data(indices, size() * sizeof(int64_t));
    return run(rows, nb::tuple(), [&](const Job& job) { return batch_.reset(job, data); });
  }

  Failures step(nb::handle rows, nb::handle actions, nb::handle rewards, nb::handle frames,
                nb::handle endings, nb::handle outs, bool continues) {
    const size_t per_player = size() * batch_.config().players;
    HeldArrays held;
    const StepArrays arrays{
        held.data<const int64_t>(actions, per_player), held.data<double>(rewards, per_player),
        held.data<int64_t>(frames, size()), held.data<uint8_t>(endings, size()), continues};
    return run(rows, outs, [&](const Job& job) { return batch_.step(job, arrays); });
  }

  Failures observe(nb::handle rows, nb::handle outs) {
    return run(rows, outs, [&](const Job& job) { return batch_.observe(job); });
  }

  nb::list copy_out(const std::vector<int>& rows) {
    const Turn turn(user_);
    nb::list copies;
    std::string bytes;
    for (const int row : rows) {
      batch_.copy_out(row, bytes);
      copies.append(nb::bytes(bytes.data(), bytes.size()));
    }
    return copies;
  }

  // `copies` has an entry for every row.
  Failures copy_in(nb::handle rows, const std::vector<nb::bytes>& copies) {
    if (copies.size() != size()) throw std::invalid_argument("Each row needs a copy.");
    std::vector<std::string_view> views;
    views.reserve(size());
    for (const nb::bytes& each : copies) views.emplace_back(each.c_str(), each.size());
    return run(rows, nb::tuple(),
               [&](const Job& job) { return batch_.copy_in(job, views.data()); });
  }

  // Gives the rest of the row's episode other chance events.
  void reseed(int row, uint64_t seed) {
    const Turn turn(user_);
    batch_.world(row).random.seed(seed);
  }

  // Returns the `ObjectField`s of some rows' objects, each in an array with the row first.
  nb::list objects(const std::vector<int>& rows, const KindPlan& plan) {
    const Turn turn(user_);
    const ObjectKind kind = kind_of(plan);
    const auto count = static_cast<int>(rows.size());
    nb::list arrays;
    arrays.append(new_array({count, kind.most, 2}, "int32"));
    for (const char* dtype : {"int32", "int32", "bool"})
      arrays.append(new_array({count, kind.most}, dtype));
    std::vector<uint8_t*> outs;
    for (const nb::handle array : arrays)
      outs.push_back(static_cast<uint8_t*>(nb::cast<Array<>>(array).data()));
    std::map<const CompiledGame*, ObjectList> lists;
    for (const int row : rows) {
      const CompiledGame& game = batch_.game(row);
      const ObjectList& list = lists.try_emplace(&game, game, kind).first->second;
      for (int field = 0; uint8_t*& out : outs) {
        list.write(batch_.world(row), static_cast<ObjectField>(field), out);
        out += ObjectList::bytes(static_cast<ObjectField>(field++), kind.most);
      }
    }
    return arrays;
  }

  // Each object gets a state, or else a position. Returns as `Batch::edit` does.
  int edit(int row, const std::string& kind, const std::vector<int>& objects,
           const std::vector<std::string>& states,
           const std::vector<std::tuple<int, int>>& positions) {
    const Turn turn(user_);
    std::vector<Edit> edits(objects.size());
    for (size_t i = 0; i < edits.size(); ++i) {
      edits[i].object = objects[i];
      if (states.empty()) {
        std::tie(edits[i].position.x, edits[i].position.y) = positions.at(i);
      } else {
        edits[i].state = states.at(i);
      }
    }
    return batch_.edit(row, kind, edits);
  }

  // Returns a new array whose entry i is the observation `names[i]` of the row `rows[i]`.
  // With a form, a picture has that form's bytes for each cell.
  nb::object read(const std::vector<int64_t>& rows, const std::vector<std::string>& names,
                  const FormOrNone& form) {
    if (rows.size() != names.size()) throw std::invalid_argument("Each row needs a name.");
    std::vector<int64_t> places(names.size());
    std::iota(places.begin(), places.end(), 0);
    return read_entries(rows, places, names, form);
  }

  // As `read`, but entry i is `names[players[i]]`.
  nb::object read_each(const Array<const int64_t>& rows, const Array<const int64_t>& players,
                       const std::vector<std::string>& names, const FormOrNone& form) {
    return read_entries({rows.data(), rows.size()},
                        {checked_data(players, rows.nbytes()), rows.size()}, names, form);
  }

  // In dmlab2d's form: a name, and a list of bytes and arrays.
  nb::list events(int row) {
    const Turn turn(user_);
    const CompiledGame& game = batch_.game(row);
    const std::vector<double> values = batch_.events(row);
    nb::list events;
    for (const double* at = values.data(); at < values.data() + values.size();) {
      const EventType& type = game.events[static_cast<size_t>(*at++)];
      nb::list payload;
      for (const EventPart& part : type.parts) {
        payload.append(to_python(game, part, at));
        at += part.size;
      }
      events.append(nb::make_tuple(type.name, payload));
    }
    return events;
  }

 private:
  size_t size() const { return batch_.config().rows; }

  nb::object read_entries(std::span<const int64_t> rows, std::span<const int64_t> places,
                          const std::vector<std::string>& names, const FormOrNone& form) {
    const Turn turn(user_);
    if (rows.empty()) throw std::invalid_argument("There is nothing to read.");
    const auto game_of = [&](size_t i) { return &batch_.game(static_cast<int>(rows[i])); };
    const Observation& first = game_of(0)->observation(names.at(places[0]));
    Shape shape = first.shape;
    if (form && first.source == Observation::Source::kPicture)
      shape = {first.view.rows(), first.view.columns(), static_cast<int>(form->cell_bytes())};
    shape.insert(shape.begin(), static_cast<int>(rows.size()));
    nb::object result = new_array(shape, dtype_name(first.dtype));
    const auto array = nb::cast<Array<>>(result);
    const size_t bytes = array.nbytes() / rows.size();
    // Most rows play one game, so a name is seldom looked up twice.
    std::vector<std::pair<const CompiledGame*, const Observation*>> found(names.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      auto& [game, each] = found.at(places[i]);
      if (game != game_of(i)) {
        game = game_of(i);
        each = &game->observation(names[places[i]]);
        if (each->shape != first.shape || each->dtype != first.dtype ||
            each->source != first.source || observation_bytes(*game, *each, form.get()) != bytes) {
          throw std::invalid_argument("The players differ in the observation '" + each->name +
                                      "', so it cannot be stacked.");
        }
      }
      batch_.read(static_cast<int>(rows[i]), *each, form,
                  static_cast<uint8_t*>(array.data()) + i * bytes);
    }
    return result;
  }

  static nb::object to_python(const CompiledGame& game, const EventPart& part,
                              const double* values) {
    if (part.type == EventPart::Type::kConstant || part.type == EventPart::Type::kText) {
      const std::string& text =
          part.size == 0 ? part.constant : game.names[static_cast<size_t>(*values)];
      return nb::bytes(text.data(), text.size());
    }
    nb::object array = new_array(part.shape, "float64");
    std::copy_n(values, part.size, nb::cast<Array<double>>(array).data());
    return part.dtype == Dtype::kFloat64 ? array : array.attr("astype")(dtype_name(part.dtype));
  }

  template <class Call>
  Failures run(nb::handle rows, nb::handle outs, Call call) {
    const Turn turn(user_);
    HeldArrays held;
    Job job{held.data<const bool>(rows, size()), held.targets(outs, places_, batch_.config()), {}};
    job.interrupted = [] {
      const nb::gil_scoped_acquire gil;
      return PyErr_CheckSignals() != 0;
    };
    Failures failures;
    {
      const nb::gil_scoped_release no_gil;
      for (const Failure& each : call(job))
        failures.emplace_back(each.row, each.by_rules, each.message);
    }
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    return failures;
  }

  Batch batch_;
  nb::dict places_;  // Of the outputs, by key.
  std::atomic<long> user_ = 0;
};

}  // namespace

NB_MODULE(_engine, module) {  // NOLINT
  using namespace nb::literals;
  nb::set_leak_warnings(false);  // An env that is alive at exit is no leak.
  add_games(module);
  add_nets(module);
  add_learning(module);
  module.def("vector_instructions", vector_instructions);
  nb::class_<PythonBatch>(module, "Batch")
      .def(nb::init<int, int, int, int64_t, int64_t, std::vector<std::map<std::string, int>>,
                    const nb::dict&, bool,
                    const std::vector<std::tuple<std::string, std::string, int>>&>(),
           "rows"_a, "players"_a, "threads"_a, "frame_skip"_a, "max_frames"_a, "actions"_a,
           "outputs"_a, "gathers_events"_a, "counted"_a)
      .def("assign", &PythonBatch::assign)
      .def("reset", &PythonBatch::reset)
      .def("step", &PythonBatch::step)
      .def("observe", &PythonBatch::observe)
      .def("read", &PythonBatch::read, "rows"_a, "names"_a, "form"_a.none() = nb::none())
      .def("read_each", &PythonBatch::read_each, "rows"_a, "players"_a, "names"_a,
           "form"_a.none() = nb::none())
      .def("copy_out", &PythonBatch::copy_out)
      .def("copy_in", &PythonBatch::copy_in)
      .def("objects", &PythonBatch::objects)
      .def("edit", &PythonBatch::edit)
      .def("reseed", &PythonBatch::reseed)
      .def("events", &PythonBatch::events);
}

}  // namespace engine::bindings
