// A chain runs on one block of the target at a time, so its values stay in the nearest cache.

#include <algorithm>
#include <vector>

#include "kernels/cpu/block.h"
#include "kernels/cpu/grain.h"
#include "kernels/cpu/kernels.h"
#include "kernels/formulas/numbers.h"

namespace spectrad::cpu {
namespace {

// One argument of a Map, over all rows.
class ArgumentReader {
 public:
  ArgumentReader(const Map& map, const Map::Argument& argument, std::int64_t rows,
                 std::byte* const* buffers)
      : dtype_(argument.dtype),
        first_(buffers[argument.buffer] + argument.offset * BytesOf(dtype_)),
        axes_(BatchAxes(map, argument, rows)) {}

  // For `count` elements of the target, from `start` on.
  template <typename N>
  void Read(std::int64_t start, int count, Block<N>& block) const {
    const StridedAxis last = axes_.back();
    std::int64_t line = start / last.length;
    std::int64_t place = start % last.length;
    for (int done = 0; done < count; ++line, place = 0) {
      const int run = std::min<std::int64_t>(count - done, last.length - place);
      const std::int64_t offset = StartOf(line) + place * last.stride;
      block.Load(dtype_, first_ + offset * BytesOf(dtype_), last.stride, run, done);
      done += run;
    }
  }

 private:
  std::int64_t StartOf(std::int64_t line) const {
    std::int64_t offset = 0;
    for (int axis = axes_.size() - 2; axis > 0; --axis) {
      offset += line % axes_[axis].length * axes_[axis].stride;
      line /= axes_[axis].length;
    }
    return offset + line * axes_[0].stride;
  }

  Dtype dtype_;
  const std::byte* first_;
  std::vector<StridedAxis> axes_;
};

template <typename N>
void RunChain(const Map& map, const std::vector<ArgumentReader>& readers, std::int64_t start,
              std::int64_t end, std::byte* target) {
  Block<N> value, arguments[2];
  for (; start < end; start += kBlockSize) {
    const int count = std::min<std::int64_t>(kBlockSize, end - start);
    auto reader = readers.begin();
    reader++->Read(start, count, value);
    for (const Operation& operation : map.operations) {
      for (int i = 0; i < ArgumentsOf(operation.function); ++i) {
        reader++->Read(start, count, arguments[i]);
      }
      value.Apply(operation, arguments, count);
    }
    value.Store(map.to, target + start * BytesOf(map.to), count);
  }
}

}  // namespace

void RunMap(const Map& map, std::int64_t rows, std::byte* const* buffers, Workers& workers) {
  std::vector<ArgumentReader> readers;
  readers.reserve(map.arguments.size());
  for (const Map::Argument& each : map.arguments) readers.emplace_back(map, each, rows, buffers);
  const std::int64_t elements = ElementCount(map.lengths);
  const auto run = VisitArithmetic(map.arithmetic, []<typename N>(N) { return &RunChain<N>; });
  workers.ParallelFor(rows * elements, RoundUpSize(GrainFor(map.Cost() / elements), kBlockSize),
                      [&](std::int64_t begin, std::int64_t end) {
                        run(map, readers, begin, end, buffers[map.target]);
                      });
}

}  // namespace spectrad::cpu
