// The target is written in tiles over two axes: the last, and either the one along which the source
// is dense, so that a transpose uses whole cache lines on both sides, or the last but one.

#include "kernels/cpu/kernels.h"

#include <algorithm>
#include <vector>

#include "kernels/cpu/grain.h"
#include "kernels/tensor/element.h"

namespace spectrad::cpu {
namespace {

// The part of one axis that a tile covers.
struct Extent {
  GatherAxis axis;
  std::int64_t start;
  std::int64_t count;
};

struct Tile {
  // The source's offset along the other axes, and whether it lies beyond their end.
  std::int64_t source;
  bool padding;
  // Of the tile's first element, and from one line to the next.
  std::int64_t target;
  std::int64_t target_stride;
  Extent down;
  Extent across;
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
    std::int64_t target_stride = 1;
    for (int i = axes_.size() - 1; i >= 0; --i) {
      const GatherAxis& axis = axes_[i];
      const std::int64_t start = index % TilesAlong(i) * steps_[i];
      index /= TilesAlong(i);
      tile.target += start * target_stride;
      const Extent extent = {axis, start, std::min(steps_[i], axis.length - start)};
      if (i + 1 == axes_.size()) {
        tile.across = extent;
      } else if (i == down_) {
        tile.down = extent;
        tile.target_stride = target_stride;
      } else {
        tile.padding |= axis.SourceOf(start) >= axis.valid;
        tile.source += axis.SourceOf(start) * axis.stride;
      }
      target_stride *= axis.length;
    }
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
  const GatherAxis down = tile.down.axis;
  const GatherAxis across = tile.across.axis;
  for (std::int64_t line = 0; line < tile.down.count; ++line) {
    To* to = static_cast<To*>(target) + tile.target + line * tile.target_stride;
    const std::int64_t source_line = down.SourceOf(tile.down.start + line);
    const std::int64_t valid = tile.padding || source_line >= down.valid ? 0 : across.valid;
    // A rotated line has two parts.
    for (std::int64_t done = 0; done < tile.across.count;) {
      const std::int64_t place = across.SourceOf(tile.across.start + done);
      const std::int64_t count = std::min(tile.across.count - done, across.length - place);
      const std::int64_t copied = std::clamp<std::int64_t>(valid - place, 0, count);
      const std::int64_t first = tile.source + source_line * down.stride + place * across.stride;
      for (std::int64_t i = 0; i < copied; ++i) {
        to[done + i] = Convert<To>(static_cast<const From*>(source)[first + i * across.stride]);
      }
      std::fill(to + done + copied, to + done + count, To{});
      done += count;
    }
  }
}

}  // namespace

void RunGather(const Gather& gather, std::int64_t rows, const void* source, void* target,
               Workers& workers) {
  const Tiling tiling(gather, rows);
  source = static_cast<const std::byte*>(source) + gather.offset * BytesOf(gather.from);
  const auto copy =
      VisitConversion(gather.from, gather.to,
                      []<typename From, typename To>(From, To) { return &CopyTile<From, To>; });
  workers.ParallelFor(tiling.tiles(), GrainFor(tiling.tile_elements() * BytesOf(gather.to)),
                      [&](std::int64_t begin, std::int64_t end) {
                        for (std::int64_t i = begin; i < end; ++i)
                          copy(tiling.At(i), source, target);
                      });
}

}  // namespace spectrad::cpu
