// One pass: each element of the target is written once, by consecutive threads. Where the source is
// dense along another axis than the target, 32 x 32 tiles turn in shared memory, so that reads
// coalesce too.

#include "kernels/cuda/gather.h"

#include <vector>

#include "kernels/cuda/launch.cuh"
#include "kernels/tensor/element.h"

namespace spectrad::cuda {
namespace {

constexpr int kTile = 32;
constexpr int kTileLinesPerPass = 8;

// A tensor's 32 axes, and one for the rows.
struct Geometry {
  int rank;
  GatherAxis axes[33];
};

template <typename From, typename To>
struct CopyElement {
  const From* source;
  To* target;
  Geometry geometry;

  __device__ void operator()(std::uint64_t i) const {
    std::uint64_t rest = i;
    std::int64_t offset = 0;
    bool padding = false;
    for (int a = geometry.rank - 1; a >= 0; --a) {
      const GatherAxis& axis = geometry.axes[a];
      const std::uint64_t outer = a > 0 ? rest / axis.length : 0;
      const std::int64_t place = rest - outer * axis.length;
      padding |= place >= axis.valid;
      offset += place * axis.stride;
      rest = outer;
    }
    target[i] = padding ? To{} : Convert<To>(source[offset]);
  }
};

template <typename From, typename To>
__global__ void __launch_bounds__(kTile* kTileLinesPerPass)
    TransposeTiles(const From* __restrict__ source, To* __restrict__ target,
                   const __grid_constant__ Geometry geometry, int down_axis, std::uint64_t tiles) {
  __shared__ To tile[kTile][kTile + 1];
  const int last_axis = geometry.rank - 1;
  for (std::uint64_t index = blockIdx.x; index < tiles; index += gridDim.x) {
    std::uint64_t rest = index;
    std::int64_t from = 0, to = 0, target_stride = 1, down_stride = 0, down = 0, across = 0;
    bool padding = false;
    for (int a = last_axis; a >= 0; --a) {
      const GatherAxis& axis = geometry.axes[a];
      const bool tiled = a == last_axis || a == down_axis;
      const std::uint64_t count = tiled ? CeilDiv(axis.length, kTile) : axis.length;
      const std::int64_t start = rest % count * (tiled ? kTile : 1);
      rest /= count;
      padding |= start >= axis.valid;
      from += start * axis.stride;
      to += start * target_stride;
      if (a == last_axis) across = start;
      if (a == down_axis) down = start, down_stride = target_stride;
      target_stride *= axis.length;
    }
    const GatherAxis& last = geometry.axes[last_axis];
    const GatherAxis& dense = geometry.axes[down_axis];
    const int x = threadIdx.x;
#pragma unroll
    for (int pass = 0; pass < kTile; pass += kTileLinesPerPass) {
      const int y = pass + threadIdx.y;
      const bool inside = !padding && down + x < dense.valid && across + y < last.valid;
      tile[y][x] = inside ? Convert<To>(source[from + x + y * last.stride]) : To{};
    }
    __syncthreads();
#pragma unroll
    for (int pass = 0; pass < kTile; pass += kTileLinesPerPass) {
      const int y = pass + threadIdx.y;
      if (down + y < dense.length && across + x < last.length) {
        target[to + y * down_stride + x] = tile[x][y];
      }
    }
    __syncthreads();
  }
}

}  // namespace

cudaError_t EnqueueGather(const Gather& gather, std::int64_t rows, const void* source, void* target,
                          cudaStream_t stream) {
  const std::vector<GatherAxis> axes = BatchAxes(gather, rows);
  Geometry geometry = {static_cast<int>(axes.size())};
  if (axes.size() > std::size(geometry.axes)) return cudaErrorInvalidValue;
  const int down_axis = TransposedAxis(axes);
  std::int64_t elements = 1, tiles = 1;
  for (int a = 0; a < geometry.rank; ++a) {
    geometry.axes[a] = axes[a];
    elements *= axes[a].length;
    tiles *= CeilDiv(axes[a].length, a == down_axis || a == geometry.rank - 1 ? kTile : 1);
  }
  return VisitConversion(gather.from, gather.to, [&]<typename From, typename To>(From, To) {
    const auto* from = static_cast<const From*>(source);
    auto* to = static_cast<To*>(target);
    if (down_axis < 0) return ForEach(elements, stream, CopyElement<From, To>{from, to, geometry});
    TransposeTiles<<<std::min<std::int64_t>(tiles, kMaxBlocks), dim3(kTile, kTileLinesPerPass), 0,
                     stream>>>(from, to, geometry, down_axis, tiles);
    return cudaGetLastError();
  });
}

}  // namespace spectrad::cuda
