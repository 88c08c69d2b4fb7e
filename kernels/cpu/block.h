// A few hundred numbers of a Map's chain, with the real and imaginary parts apart. Each call
// decides once what to do, and then loops over them all, which the compiler can vectorise.
//
//   Block<float> value, argument;
//   value.Load(Dtype::kInt16, samples, /*stride=*/1, count);
//   argument.Load(Dtype::kFloat32, window, /*stride=*/1, count);
//   value.Apply({Function::kMultiply}, &argument, count);
//   value.Store(Dtype::kComplex64, target, count);

#ifndef SPECTRAD_KERNELS_CPU_BLOCK_H_
#define SPECTRAD_KERNELS_CPU_BLOCK_H_

#include <cstdint>

#include "kernels/graph/map.h"

namespace spectrad::cpu {

inline constexpr int kBlockSize = 256;

// N is the chain's arithmetic: float, double or std::int64_t.
template <typename N>
class Block {
 public:
  // Converts `count` elements, which lie `stride` elements apart, to the places from `at` on. The
  // runs that fill one block must have one dtype.
  void Load(Dtype dtype, const void* first, std::int64_t stride, int count, int at = 0);

  // `arguments` points at as many blocks as the function takes. It may change them.
  void Apply(Operation operation, Block* arguments, int count);

  // Writes dense elements.
  void Store(Dtype dtype, void* target, int count);

 private:
  // Gives real numbers their imaginary parts, which are otherwise left unwritten.
  void MakeComplex(int count);

  alignas(64) N re_[kBlockSize];
  alignas(64) N im_[kBlockSize];
  bool complex_ = false;
};

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_BLOCK_H_
