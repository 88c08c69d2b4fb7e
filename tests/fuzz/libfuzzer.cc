// libFuzzer's entry points. The build defines TARGET, and perhaps MUTATOR.

#include <cstddef>
#include <cstdint>
#include <string>

#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const char* input, std::size_t size) {
  spectrad::TARGET({input, size}).IgnoreError();
  return 0;
}

#ifdef MUTATOR
extern "C" std::size_t LLVMFuzzerMutate(char* input, std::size_t size, std::size_t max_size);

extern "C" std::size_t LLVMFuzzerCustomMutator(char* input, std::size_t size, std::size_t max_size,
                                               std::uint32_t seed) {
  if (seed % 4 == 0 || size == 0) return LLVMFuzzerMutate(input, size, max_size);
  return spectrad::MUTATOR({input, size}, seed).copy(input, max_size);
}
#endif
