// One pass: each element of the target is written once, by consecutive threads. Where the source is
// dense along another axis than the target, 32 x 32 tiles turn in shared memory, so that reads
// coalesce too.

#include "kernels/cuda/kernels.h"

#include <vector>

#include "kernels/cuda/launch.cuh"
#include "kernels/tensor/element.h"

namespace spectrad::cuda {
namespace {

constexpr int kTile = 32;
constexpr int kTileLinesPerPass = 4;

// A tensor's 32, one for blocks, and one for the rows.
constexpr int kMaxAxes = 34;

struct Geometry {
  int rank;
  GatherAxis axes[kMaxAxes];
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
      const std::int64_t place = axis.SourceOf(rest - outer * axis.length);
      padding |= place >= axis.valid;
      offset += place * axis.stride;
      rest = outer;
    }
    target[i] = padding ? To{} : Convert<To>(source[offset]);
  }
};

// How the tiles lie along each axis, worked out on the host.
struct Tiling {
  int down_axis;
  std::uint32_t tiles;
  std::uint32_t counts[kMaxAxes];
  std::int64_t target_strides[kMaxAxes];
};

template <typename From, typename To>
__global__ void __launch_bounds__(kTile* kTileLinesPerPass)
    TransposeTiles(const From* __restrict__ source, To* __restrict__ target,
                   const __grid_constant__ Geometry geometry,
                   const __grid_constant__ Tiling tiling) {
  __shared__ To tile[kTile][kTile + 1];
  const int last_axis = geometry.rank - 1, down_axis = tiling.down_axis;
  const std::int64_t down_stride = tiling.target_strides[down_axis];
  for (std::uint32_t index = blockIdx.x; index < tiling.tiles; index += gridDim.x) {
    std::uint32_t rest = index;
    std::int64_t from = 0, to = 0, down = 0, across = 0;
    bool padding = false;
#pragma unroll 1
    for (int a = last_axis; a >= 0; --a) {
      const std::uint32_t outer = a > 0 ? rest / tiling.counts[a] : 0;
      const std::int64_t start = std::int64_t{rest - outer * tiling.counts[a]} *
                                 (a == last_axis || a == down_axis ? kTile : 1);
      rest = outer;
      padding |= start >= geometry.axes[a].valid;
      from += start * geometry.axes[a].stride;
      to += start * tiling.target_strides[a];
      if (a == last_axis) across = start;
      if (a == down_axis) down = start;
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
  if (axes.size() > kMaxAxes) return cudaErrorInvalidValue;
  Tiling tiling = {TransposedAxis(axes), 1};
  std::int64_t elements = 1;
  for (int a = geometry.rank - 1; a >= 0; --a) {
    geometry.axes[a] = axes[a];
    tiling.counts[a] =
        CeilDiv(axes[a].length, a == tiling.down_axis || a == geometry.rank - 1 ? kTile : 1);
    tiling.tiles *= tiling.counts[a];
    tiling.target_strides[a] = elements;
    elements *= axes[a].length;
  }
  return VisitConversion(gather.from, gather.to, [&]<typename From, typename To>(From, To) {
    const auto* from = static_cast<const From*>(source) + gather.offset;
    auto* to = static_cast<To*>(target);
    if (tiling.down_axis < 0) {
      return ForEach(elements, stream, CopyElement<From, To>{from, to, geometry});
    }
    TransposeTiles<<<std::min<std::int64_t>(tiling.tiles, kMaxBlocks),
                     dim3(kTile, kTileLinesPerPass), 0, stream>>>(from, to, geometry, tiling);
    return cudaGetLastError();
  });
}

}  // namespace spectrad::cuda
