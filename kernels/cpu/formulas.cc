// Runs the functors of kernels/formulas, each pass as one parallel loop.

#include "kernels/cpu/grain.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/vectors.h"
#include "kernels/formulas/filters.h"
#include "kernels/formulas/indexing.h"
#include "kernels/formulas/products.h"
#include "kernels/formulas/sections.h"

namespace spectrad::cpu {

template <HasFormula T>
void RunFormula(const T& primitive, std::int64_t rows, std::byte* const* buffers,
                Workers& workers) {
  ForEachElement(primitive, rows, buffers, [&](std::int64_t count, const auto& body) {
    // A pass may use the results of the one before as indices.
    if (!workers.Proceed()) return;
    workers.ParallelFor(count, GrainFor(primitive.Cost() * rows / count),
                        [&](std::int64_t i, std::int64_t end) {
                          if constexpr (requires { body.Line(i, end); }) {
                            WithWideVectors([&] {
                              while (i < end) i += body.Line(i, end - i);
                            });
                          } else {
                            while (i < end) body(i++);
                          }
                        });
  });
}

template void RunFormula(const Convolve&, std::int64_t, std::byte* const*, Workers&);
template void RunFormula(const Fold&, std::int64_t, std::byte* const*, Workers&);
template void RunFormula(const Take&, std::int64_t, std::byte* const*, Workers&);
template void RunFormula(const Concatenate&, std::int64_t, std::byte* const*, Workers&);
template void RunFormula(const OverlapAdd&, std::int64_t, std::byte* const*, Workers&);
template void RunFormula(const Matmul&, std::int64_t, std::byte* const*, Workers&);
template void RunFormula(const Upfirdn&, std::int64_t, std::byte* const*, Workers&);
template void RunFormula(const Sosfilt&, std::int64_t, std::byte* const*, Workers&);
template void RunFormula(const Phasors&, std::int64_t, std::byte* const*, Workers&);

}  // namespace spectrad::cpu
