// A row's episode as bytes, which the same build of the engine can go on with.
#include <cstring>
#include <stdexcept>

#include "batch/batch.h"

namespace engine {
namespace {

// Visits what is in use of a world's block: all but the spare room of its queues.
template <class Visit>
void each_stretch(const Layout& layout, const Header& header, Visit visit) {
  const auto queue = [&](uint32_t at, int used, int room, size_t item) {
    if (used < 0 || used > room) throw std::invalid_argument("The snapshot is damaged.");
    visit(at, used * item);
  };
  visit(0, layout.scratch);
  queue(layout.marks, header.marks, layout.max_marks, sizeof(Mark));
  queue(layout.events, header.event_values, layout.max_event_values, sizeof(double));
  queue(layout.queue, header.changes, layout.max_changes, sizeof(Change));
}

}  // namespace

void Batch::copy_out(int number, std::string& bytes) const {
  const Row& row = playable_row(number);
  const auto append = [&](const void* data, size_t size) {
    bytes.append(static_cast<const char*>(data), size);
  };
  bytes.clear();
  each_stretch(game(number).game.layout, world(number).header,
               [&](size_t at, size_t size) { append(row.block.get() + at, size); });
  append(row.counts.data(), row.counts.size() * sizeof(int64_t));
  const size_t edited = row.edited.size();
  append(&row.has_gathered, sizeof(bool));
  append(&edited, sizeof(edited));
  append(row.edited.data(), edited * sizeof(double));
  append(row.gathered.data(), row.gathered.size() * sizeof(double));
}

void Batch::paste(Row& row, std::string_view bytes) const {
  const auto take = [&](void* to, size_t size) {
    if (size > bytes.size()) throw std::invalid_argument("The snapshot is damaged.");
    bytes.remove_prefix(bytes.copy(static_cast<char*>(to), size));
  };
  const Game& game = take_stage(row).game;
  const World world(game, row.block.get());
  each_stretch(game.layout, world.header,
               [&](size_t at, size_t size) { take(row.block.get() + at, size); });
  take(row.counts.data(), row.counts.size() * sizeof(int64_t));
  size_t edited = 0;
  take(&row.has_gathered, sizeof(bool));
  take(&edited, sizeof(edited));
  row.edited.resize(std::min(edited, bytes.size()));
  take(row.edited.data(), row.edited.size() * sizeof(double));
  row.gathered.resize(bytes.size() / sizeof(double));
  take(row.gathered.data(), bytes.size() / sizeof(double) * sizeof(double));
  for (uint64_t& bits : world.changed_cells()) bits = ~uint64_t{0};
  row.playable = true;
}

}  // namespace engine
