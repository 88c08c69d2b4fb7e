#include "kernels/cuda/block/geometry.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace spectrad::cuda::block {
namespace {

// The driver keeps this much of each block's shared memory.
constexpr int kReservedBytes = 1024;

// How many blocks fit a multiprocessor's shared memory.
int BlocksThatFit(const Gpu& gpu, int shared_bytes) {
  return (gpu.shared_bytes() + kReservedBytes) / (shared_bytes + kReservedBytes);
}

// Whole groups of the threads that reach shared memory together.
int RoundTeamUp(int team) {
  return team < 16 ? std::bit_ceil<unsigned>(team) : RoundUpSize(team, 16);
}
int RoundTeamDown(int team) { return team < 16 ? std::bit_floor<unsigned>(team) : team / 16 * 16; }

// A pitch at which the lines that neighbouring threads work on start in different banks.
int PitchFor(const LineLayout& layout, int lines, int team) {
  const int banks = 128 / layout.key.complex_bytes();
  if (lines == 1) return layout.slots;
  if (lines >= banks && (team >= banks || team == 1)) return layout.slots | 1;
  const int remainder = lines >= banks ? team + 1 : banks / lines;
  return layout.slots + ((remainder - layout.slots) & (banks - 1));
}

Geometry LayOut(const LineLayout& layout, int lines, int team) {
  Task task = {};
  task.team = Divisor::Of(team);
  task.log_lines = std::countr_zero<unsigned>(lines);
  task.pitch = PitchFor(layout, lines, team);
  const bool wide = layout.key.double_precision;
  task.states_at = RoundUpSize(lines * task.pitch * layout.key.complex_bytes(), 16);
  task.groups_at =
      task.states_at + lines * (wide ? sizeof(LineState<double>) : sizeof(LineState<float>));
  task.extremes_at = task.groups_at + lines * (team / kGroup) * sizeof(Complex<double>);
  return {task, static_cast<int>(RoundUpSize(lines * team, 32)),
          task.extremes_at + lines * team * (wide ? 8 : 4)};
}

}  // namespace

int FullTeam(const LineLayout& layout) { return RoundTeamUp(CeilDiv(layout.padded_points, kHeld)); }

// The sizes here are the best of those tried with ./dev bench kernels.
Geometry GeometryFor(const Gpu& gpu, const LineLayout& layout, const Workload& work) {
  const int most_threads = MostThreads(layout.key.double_precision), full_team = FullTeam(layout);
  const auto blocks_of = [&](int lines) {
    return BlocksThatFit(
        gpu, LayOut(layout, lines, std::min(full_team, most_threads / lines)).shared_bytes);
  };
  // Several blocks overlap their loads with their arithmetic. More than four gain little in a
  // specialized kernel, and slow the general one, since each fetches all its instructions anew.
  int lines = 1;
  while (2 * lines * full_team * 4 <= most_threads && blocks_of(2 * lines) > 2) lines *= 2;
  if (work.column_bytes > 0) {
    for (const auto& [bytes, fewest] : {std::pair(32, 1), {64, 2}}) {
      while (lines * work.column_bytes < bytes && blocks_of(2 * lines) >= fewest) lines *= 2;
    }
  }
  // Registers, too, must let two blocks share a multiprocessor.
  const int threads = most_threads / std::clamp(blocks_of(lines), 1, 2);
  const int team = std::min(full_team, RoundTeamDown(threads / lines));

  // A short task is quicker on more multiprocessors, so long as warps and sectors stay full.
  const auto can_halve = [&] {
    const bool fills_sectors = work.column_bytes == 0 || lines * work.column_bytes > 32;
    return lines > work.lines || (lines * team > 32 && fills_sectors);
  };
  while (lines > 1 && work.lines < lines * gpu.properties().multiProcessorCount && can_halve())
    lines /= 2;
  Geometry geometry = LayOut(layout, lines, team);
  geometry.blocks_at_once =
      std::min({most_threads / geometry.threads, BlocksThatFit(gpu, geometry.shared_bytes),
                gpu.properties().maxBlocksPerMultiProcessor});
  geometry.task.lines = work.lines;
  geometry.task.blocks = CeilDiv(work.lines, lines);
  return geometry;
}

}  // namespace spectrad::cuda::block
