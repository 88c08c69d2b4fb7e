// The target is written in tiles over two axes: the last, and either the one along which the source
// is dense, so that a transpose uses whole cache lines on both sides, or the last but one.

#include "kernels/cpu/gather.h"

#include <algorithm>
#include <vector>

#include "kernels/cpu/grain.h"
#include "kernels/tensor/element.h"

namespace spectrad::cpu {
namespace {

struct Tile {
  // Of the tile's first element.
  std::int64_t source;
  std::int64_t target;
  // The tile's own extent along its two axes.
  GatherAxis down;
  GatherAxis across;
  std::int64_t target_stride;
};

class Tiling {
 public:
  Tiling(const Gather& gather, std::int64_t rows)
      : axes_(BatchAxes(gather, rows)), down_(TransposedAxis(axes_)), steps_(axes_.size(), 1) {
    if (down_ >= 0) {
      steps_[down_] = steps_.back() = 32;
    } else {
      constexpr std::int64_t kTileElements = 4096;
      down_ = axes_.size() - 2;
      steps_.back() = std::min(kTileElements, axes_.back().length);
      steps_[down_] = kTileElements / steps_.back();
    }
  }

  std::int64_t tile_elements() const {
    return std::min(steps_[down_], axes_[down_].length) * steps_.back();
  }

  std::int64_t tiles() const {
    std::int64_t count = 1;
    for (int i = 0; i < axes_.size(); ++i) count *= TilesAlong(i);
    return count;
  }

  Tile At(std::int64_t index) const {
    Tile tile = {};
    bool padding = false;
    std::int64_t target_stride = 1;
    for (int i = axes_.size() - 1; i >= 0; --i) {
      const GatherAxis& axis = axes_[i];
      const std::int64_t start = index % TilesAlong(i) * steps_[i];
      index /= TilesAlong(i);
      padding |= start >= axis.valid;
      tile.source += start * axis.stride;
      tile.target += start * target_stride;
      const GatherAxis part = {std::min(steps_[i], axis.length - start),
                               std::min(steps_[i], axis.valid - start), axis.stride};
      if (i + 1 == axes_.size()) tile.across = part;
      if (i == down_) {
        tile.down = part;
        tile.target_stride = target_stride;
      }
      target_stride *= axis.length;
    }
    if (padding) tile.down.valid = 0;
    return tile;
  }

 private:
  std::int64_t TilesAlong(int i) const { return (axes_[i].length + steps_[i] - 1) / steps_[i]; }

  std::vector<GatherAxis> axes_;
  int down_;
  // A tile's length along each axis.
  std::vector<std::int64_t> steps_;
};

template <typename From, typename To>
void CopyTile(const Tile& tile, const void* source, void* target) {
  const GatherAxis across = tile.across;
  for (std::int64_t line = 0; line < tile.down.length; ++line) {
    To* to = static_cast<To*>(target) + tile.target + line * tile.target_stride;
    std::int64_t i = 0;
    if (line < tile.down.valid) {
      const From* from = static_cast<const From*>(source) + tile.source + line * tile.down.stride;
      for (; i < across.valid; ++i) to[i] = Convert<To>(from[i * across.stride]);
    }
    std::fill(to + i, to + across.length, To{});
  }
}

}  // namespace

void RunGather(const Gather& gather, std::int64_t rows, const void* source, void* target,
               WorkerPool& pool) {
  const Tiling tiling(gather, rows);
  const auto copy =
      VisitConversion(gather.from, gather.to,
                      []<typename From, typename To>(From, To) { return &CopyTile<From, To>; });
  pool.ParallelFor(tiling.tiles(), GrainFor(tiling.tile_elements() * BytesOf(gather.to)),
                   [&](std::int64_t begin, std::int64_t end) {
                     for (std::int64_t i = begin; i < end; ++i) copy(tiling.At(i), source, target);
                   });
}

}  // namespace spectrad::cpu
