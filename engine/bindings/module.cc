// Python's view of a batch. Every array's size is checked here, before the GIL is let go.
#include <numeric>
#include <span>

#include "batch/batch.h"
#include "bindings/bindings.h"
#include "vectors.h"

namespace engine::bindings {
namespace {

template <class... Traits>
using Array = nb::ndarray<nb::c_contig, nb::device::cpu, Traits...>;
using Mask = Array<const bool>;
// Its rows may lie any distance apart.
using Rows = nb::ndarray<nb::device::cpu>;
// Sets of targets. A set has, for each output: no array, one, or one for each of its parts.
// Only the first set is read soon.
using Outputs = std::vector<std::vector<std::vector<Rows>>>;
// Its observations, their form, its counter, and the bytes of a part.
using OutputPlan = std::tuple<std::vector<std::string>,
                              std::optional<std::shared_ptr<const CellForm>>, int, size_t>;
using FormOrNone = std::shared_ptr<const CellForm>;
using Failures = std::vector<std::tuple<int, bool, std::string>>;

constexpr size_t kCacheBytes = size_t{4} << 20;

template <class Given>
auto* checked_data(const Given& array, size_t bytes) {
  if (array.nbytes() != bytes)
    throw std::invalid_argument("An array has the wrong size for this batch.");
  return array.data();
}

Target checked_target(const Rows& array, size_t rows, size_t row_bytes) {
  bool fits = array.ndim() > 0 && array.shape(0) == rows && array.nbytes() == rows * row_bytes;
  int64_t stride = 1;
  for (size_t axis = array.ndim(); fits && axis-- > 1;) {
    fits = array.shape(axis) == 1 || array.stride(axis) == stride;
    stride *= static_cast<int64_t>(array.shape(axis));
  }
  if (!fits)
    throw std::invalid_argument("An output has the wrong size, or its rows are not contiguous.");
  return {static_cast<uint8_t*>(array.data()),
          static_cast<ptrdiff_t>(array.stride(0) * array.itemsize())};
}

void add_targets(const Output& output, const std::vector<Rows>& arrays, size_t rows,
                 std::vector<Target>& targets) {
  if (arrays.empty()) return targets.resize(targets.size() + output.parts);
  if (std::ssize(arrays) == output.parts) {
    for (const Rows& array : arrays)
      targets.push_back(checked_target(array, rows, output.part_bytes));
    return;
  }
  if (arrays.size() != 1)
    throw std::invalid_argument("An output needs one array, or one for each player.");
  const Target whole = checked_target(arrays[0], rows, output.parts * output.part_bytes);
  for (int part = 0; part < output.parts; ++part)
    targets.push_back({whole.first_row + part * output.part_bytes, whole.row_stride});
}

nb::object new_array(const Shape& shape, const char* dtype) {
  return nb::module_::import_("numpy").attr("empty")(shape, dtype);
}

class PythonBatch {
 public:
  PythonBatch(int rows, int players, int threads, int64_t frame_skip, int64_t max_frames,
              std::vector<std::map<std::string, int>> actions,
              const std::vector<OutputPlan>& outputs, bool gathers_events,
              const std::vector<std::tuple<std::string, std::string, int>>& counted)
      : batch_([&] {
          BatchConfig config{rows,       players,        threads,
                             frame_skip, max_frames,     std::move(actions),
                             {},         gathers_events, {}};
          for (const auto& [names, form, counter, bytes] : outputs) {
            const int parts = counter < 0 ? static_cast<int>(names.size()) : players;
            config.outputs.push_back({names, form.value_or(nullptr), counter, parts,
                                      counter < 0 ? bytes : sizeof(int64_t)});
          }
          for (const auto& [event, field, counter] : counted)
            config.counted.push_back({event, field, counter});
          return config;
        }()) {}

  void assign(const std::shared_ptr<const CompiledGame>& game, const std::vector<int>& rows,
              const std::vector<std::string>& streams) {
    const Turn turn(user_);
    for (size_t i = 0; i < rows.size(); ++i) batch_.assign(rows[i], game, streams.at(i));
  }

  Failures reset(const Mask& rows, const Array<const int64_t>& indices, const Outputs& outputs) {
    const int64_t* data = checked_data(indices, size() * sizeof(int64_t));
    return run(rows, outputs, [&](const Job& job) { return batch_.reset(job, data); });
  }

  Failures step(const Mask& rows, const Array<const int64_t>& actions, const Array<double>& rewards,
                const Array<int64_t>& frames, const Array<uint8_t>& endings, const Outputs& outputs,
                bool continues) {
    const size_t per_player = size() * batch_.config().players * 8;
    const StepArrays arrays{checked_data(actions, per_player), checked_data(rewards, per_player),
                            checked_data(frames, size() * sizeof(int64_t)),
                            checked_data(endings, size()), continues};
    return run(rows, outputs, [&](const Job& job) { return batch_.step(job, arrays); });
  }

  Failures observe(const Mask& rows, const Outputs& outputs) {
    return run(rows, outputs, [&](const Job& job) { return batch_.observe(job); });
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
  Failures copy_in(const Mask& rows, const std::vector<nb::bytes>& copies) {
    if (copies.size() != size()) throw std::invalid_argument("Each row needs a copy.");
    std::vector<std::string_view> views;
    views.reserve(size());
    for (const nb::bytes& each : copies) views.emplace_back(each.c_str(), each.size());
    return run(rows, {}, [&](const Job& job) { return batch_.copy_in(job, views.data()); });
  }

  // Gives the rest of the row's episode other chance events.
  void reseed(int row, uint64_t seed) {
    const Turn turn(user_);
    batch_.world(row).random.seed(seed);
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
  Failures run(const Mask& rows, const Outputs& outputs, Call call) {
    const Turn turn(user_);
    const std::vector<Output>& wanted = batch_.config().outputs;
    Job job{checked_data(rows, size()), {}, {}};
    for (const auto& set : outputs) {
      if (set.size() != wanted.size()) throw std::invalid_argument("An output is missing.");
      const size_t first = job.targets.size();
      size_t bytes = 0;
      for (size_t i = 0; i < set.size(); ++i) {
        add_targets(wanted[i], set[i], size(), job.targets);
        for (const Rows& array : set[i]) bytes += array.nbytes();
      }
      for (size_t at = first; at < job.targets.size(); ++at)
        job.targets[at].cold = first > 0 || bytes > kCacheBytes;
    }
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
  std::atomic<long> user_ = 0;
};

}  // namespace

NB_MODULE(_engine, module) {  // NOLINT
  using namespace nb::literals;
  nb::set_leak_warnings(false);  // An env that is alive at exit is no leak.
  add_games(module);
  add_nets(module);
  module.def("vector_instructions", vector_instructions);
  // An array that needed converting would be a copy, and what is written to it would be lost.
  nb::class_<PythonBatch>(module, "Batch")
      .def(nb::init<int, int, int, int64_t, int64_t, std::vector<std::map<std::string, int>>,
                    const std::vector<OutputPlan>&, bool,
                    const std::vector<std::tuple<std::string, std::string, int>>&>(),
           "rows"_a, "players"_a, "threads"_a, "frame_skip"_a, "max_frames"_a, "actions"_a,
           "outputs"_a, "gathers_events"_a, "counted"_a)
      .def("assign", &PythonBatch::assign)
      .def("reset", &PythonBatch::reset, "rows"_a, "indices"_a, "outputs"_a.noconvert())
      .def("step", &PythonBatch::step, "rows"_a, "actions"_a, "rewards"_a.noconvert(),
           "frames"_a.noconvert(), "endings"_a.noconvert(), "outputs"_a.noconvert(),
           "continues"_a = false)
      .def("observe", &PythonBatch::observe, "rows"_a, "outputs"_a.noconvert())
      .def("read", &PythonBatch::read, "rows"_a, "names"_a, "form"_a.none() = nb::none())
      .def("read_each", &PythonBatch::read_each, "rows"_a, "players"_a, "names"_a,
           "form"_a.none() = nb::none())
      .def("copy_out", &PythonBatch::copy_out)
      .def("copy_in", &PythonBatch::copy_in)
      .def("reseed", &PythonBatch::reseed)
      .def("events", &PythonBatch::events);
}

}  // namespace engine::bindings
