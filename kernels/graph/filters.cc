#include "kernels/graph/filters.h"

#include <algorithm>
#include <bit>

#include "kernels/tensor/shape.h"

namespace spectrad {
namespace {

// The cost of one term of a sum of products.
std::int64_t TermCost(Dtype first, Dtype second) {
  return 4 * (IsComplex(first) ? 2 : 1) * (IsComplex(second) ? 2 : 1);
}

}  // namespace

// The compiler does not see the matrix, so it counts the zeros too.
std::int64_t Matmul::Cost() const {
  const std::int64_t terms_of_sums = ElementCount({AddSizes(lines, 4), AddSizes(n, 16), m});
  return MultiplySizes(terms_of_sums, TermCost(dtype, matrix_dtype) / 2);
}

std::int64_t Upfirdn::Cost() const {
  const std::int64_t terms = std::min(n, CeilDiv(m, up));
  return ElementCount({lines, length, terms * TermCost(dtype, taps_dtype) + 64});
}

std::int64_t Sosfilt::groups() const { return CeilDiv(sections, kGroup); }

std::int64_t Sosfilt::chunks() const {
  return n <= kLongestWhole ? 1 : CeilDiv(n, 1 << kChunkBits);
}

int Sosfilt::powers() const {
  return chunks() == 1 ? 0 : kChunkBits + std::bit_width<std::uint64_t>(chunks() - 1) - 1;
}

ValueFields Sosfilt::Reads() {
  return initial_state >= 0 ? ValueFields{&source, &coefficients, &initial_state}
                            : ValueFields{&source, &coefficients};
}

std::int64_t Sosfilt::Cost() const {
  return ElementCount({outer, AddSizes(n, 8), inner, sections + 1, chunks() == 1 ? 16 : 32});
}

std::int64_t Phasors::Cost() const { return ElementCount({lines, n, 128}); }

}  // namespace spectrad
