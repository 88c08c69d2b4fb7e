#ifndef SPECTRAD_KERNELS_CPU_VECTORS_H_
#define SPECTRAD_KERNELS_CPU_VECTORS_H_

namespace spectrad::cpu {

#ifdef __x86_64__
template <typename Body>
[[gnu::target("avx2"), gnu::flatten]] auto WithAvx2(Body body) {
  return body();
}
#endif

// Returns `body()`, compiled for the widest vectors that this processor has. The compiler neither
// reorders nor fuses floating-point operations, so the bits are the same either way.
template <typename Body>
auto WithWideVectors(Body body) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return WithAvx2(body);
#endif
  return body();
}

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_VECTORS_H_
