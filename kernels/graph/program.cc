#include "kernels/graph/program.h"

#include <algorithm>
#include <numeric>

#include "kernels/tensor/shape.h"

namespace spectrad {

std::int64_t Program::bytes() const {
  return std::accumulate(buffer_bytes.begin(), buffer_bytes.end(), std::int64_t{0}, AddSizes);
}

std::vector<PlanKey> Program::plan_keys() const {
  std::vector<PlanKey> keys;
  for (const Primitive& primitive : primitives) {
    const PlanKey* key = PlanOf(primitive);
    if (key != nullptr && std::ranges::count(keys, *key) == 0) keys.push_back(*key);
  }
  return keys;
}

}  // namespace spectrad
