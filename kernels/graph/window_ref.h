#ifndef SPECTRAD_KERNELS_GRAPH_WINDOW_REF_H_
#define SPECTRAD_KERNELS_GRAPH_WINDOW_REF_H_

#include <cstdint>

namespace spectrad {

// Where a row finds its window.
struct WindowRef {
  // The row of the batch whose weights it uses. A back end may let rows with equal windows share.
  std::int32_t row;
  // Those weights lack a factor of 2^exponent. Only valid for the row that has them.
  std::int32_t exponent;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_GRAPH_WINDOW_REF_H_
