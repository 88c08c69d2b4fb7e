#include "kernels/program/program.h"

#include <numeric>

#include "kernels/tensor/shape.h"

namespace spectrad {

std::int64_t Program::bytes() const {
  return std::accumulate(buffer_bytes.begin(), buffer_bytes.end(), std::int64_t{0}, AddSizes);
}

}  // namespace spectrad
