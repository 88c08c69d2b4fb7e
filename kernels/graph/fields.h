// What every primitive uses to declare its fields.

#ifndef SPECTRAD_KERNELS_GRAPH_FIELDS_H_
#define SPECTRAD_KERNELS_GRAPH_FIELDS_H_

#include <cstdint>
#include <utility>
#include <vector>

// Defines equality and a hash over a struct's fields. Leaving a field out does not compile.
#define SPECTRAD_FIELDS(Type, ...)                     \
  bool operator==(const Type&) const = default;        \
  template <typename H>                                \
  friend H AbslHashValue(H state, const Type& whole) { \
    const auto& [__VA_ARGS__] = whole;                 \
    return H::combine(std::move(state), __VA_ARGS__);  \
  }

namespace spectrad {

// Points at the fields of a primitive that name values, so that a pass can renumber them.
using ValueFields = std::vector<int*>;

// A dense value that a primitive reads, which the rows of a batch may have in common.
struct RowSource {
  int buffer = 0;
  // From one row to the next. It is 0 once UseKeptOperands() has found that they share.
  std::int64_t elements = 0;

  SPECTRAD_FIELDS(RowSource, buffer, elements)
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_GRAPH_FIELDS_H_
