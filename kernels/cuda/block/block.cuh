// What every stage knows of its block: the task, shared memory, and which thread has which line.

#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_BLOCK_CUH_
#define SPECTRAD_KERNELS_CUDA_BLOCK_BLOCK_CUH_

#include "kernels/cuda/block/stages.h"
#include "kernels/cuda/team_fold.cuh"
#include "kernels/formulas/exponents.h"

namespace spectrad::cuda::block {

#ifdef __CUDACC_RTC__
inline constexpr bool kSpecialized = true;

// What lies `at` bytes into a launch. The bits that the kernel was compiled for become constants.
template <typename T>
__device__ __forceinline__ T Peek(const Launch& launch, int at) {
  std::array<std::uint64_t, sizeof(T) / 8> words;
#pragma unroll
  for (int i = 0; i < words.size(); ++i) {
    const int word = at / 8 + i;
    const std::uint64_t given = reinterpret_cast<const std::uint64_t*>(launch.bytes)[word];
    words[i] = (given & ~kFixedMask[word]) | kFixedBits[word];
  }
  return BitCast<T>(words);
}
#else
inline constexpr bool kSpecialized = false;

template <typename T>
__device__ __forceinline__ const T& Peek(const Launch& launch, int at) {
  return *reinterpret_cast<const T*>(launch.bytes + at);
}
#endif

// The same, and moves `at` past it.
template <typename T>
__device__ __forceinline__ decltype(auto) Next(const Launch& launch, int& at) {
  at += sizeof(T);
  return Peek<T>(launch, at - sizeof(T));
}

// Reads a plan's table or an argument, which the kernel does not change.
template <typename T>
__device__ __forceinline__ T FromTable(const T* entry) {
  return __ldg(entry);
}
__device__ __forceinline__ Complex<float> FromTable(const Complex<float>* entry) {
  const float2 z = __ldg(reinterpret_cast<const float2*>(entry));
  return {z.x, z.y};
}
__device__ __forceinline__ Complex<double> FromTable(const Complex<double>* entry) {
  const double2 z = __ldg(reinterpret_cast<const double2*>(entry));
  return {z.x, z.y};
}
__device__ __forceinline__ RootPowers<float> FromTable(const RootPowers<float>* entry) {
  const float4 low = __ldg(reinterpret_cast<const float4*>(entry));
  const float4 high = __ldg(reinterpret_cast<const float4*>(entry) + 1);
  return {{{low.x, low.y}, {low.z, low.w}, {high.x, high.y}, {high.z, high.w}}};
}
__device__ __forceinline__ RootPowers<double> FromTable(const RootPowers<double>* entry) {
  return {{FromTable(entry->of), FromTable(entry->of + 1), FromTable(entry->of + 2),
           FromTable(entry->of + 3)}};
}

// The same number, in a way that the compiler cannot see through. It would otherwise keep all that
// it has worked out from the number in registers, and have too few left for the points. A
// specialized kernel has constants in their place.
template <typename Integer>
__device__ __forceinline__ Integer Anew(Integer number) {
  if constexpr (!kSpecialized) asm volatile("" : "+r"(number));
  return number;
}

// For a loop around a long body. Where its bounds are constants, the compiler knows best.
#ifdef __CUDACC_RTC__
#define SPECTRAD_ROLLED
#else
#define SPECTRAD_ROLLED _Pragma("unroll 1")
#endif

// For a lambda that is too long to be inlined of itself. What it captures would leave the
// registers.
#define SPECTRAD_INLINED __attribute__((always_inline))

// A thread's part in a stage: it is number `t` of the team of one of the block's lines.
struct TeamMember {
  int line;
  int t;
  // False for the threads that have no line. They only keep the others company at barriers.
  bool active;
};

template <typename Real>
struct Block {
  __device__ int team() const { return task.team.value; }

  // Neighbouring threads have neighbouring lines.
  __device__ TeamMember Across() const {
    const int thread = Anew<int>(threadIdx.x), line = thread & ((1 << task.log_lines) - 1),
              t = thread >> task.log_lines;
    return {line, t, t < team() && first_line + line < task.lines};
  }
  // Neighbouring threads have neighbouring points.
  __device__ TeamMember Along() const {
    const int thread = Anew<int>(threadIdx.x), line = task.team.Quotient(thread);
    return {line, thread - line * team(),
            line >> task.log_lines == 0 && first_line + line < task.lines};
  }

  // The line's number within the task.
  __device__ std::uint32_t NumberOf(TeamMember member) const { return first_line + member.line; }
  __device__ Complex<Real>* Points(TeamMember member) const {
    return reinterpret_cast<Complex<Real>*>(shared) + member.line * task.pitch;
  }
  __device__ LineState<Real>& State(TeamMember member) const {
    return reinterpret_cast<LineState<Real>*>(shared + task.states_at)[member.line];
  }
  __device__ int ShiftOrZero(TeamMember member) const { return shifted ? State(member).shift : 0; }
  __device__ Real& Extreme(TeamMember member) const {
    return reinterpret_cast<Real*>(shared + task.extremes_at)[member.line * team() + member.t];
  }

  // Joins the values of each line's team, in an order that depends on the team's size alone.
  // `member` is Along(). All threads must call it, and pass a barrier before they call it again.
  template <typename Value, typename Join>
  __device__ Value FoldTeam(TeamMember member, Value value, Value nothing, Join join) const {
    value = FoldLanes(value, min(team(), kGroup), join);
    if (team() <= kGroup) return value;
    const int groups = team() / kGroup;
    Value* values = reinterpret_cast<Value*>(shared + task.groups_at) + member.line * groups;
    if (member.active && member.t % kGroup == 0) values[member.t / kGroup] = value;
    __syncthreads();
    value = nothing;
#pragma unroll 1
    for (int i = member.t % kGroup; member.active && i < groups; i += kGroup)
      value = join(value, values[i]);
    return FoldLanes(value, kGroup, join);
  }

  const Launch& launch;
  const Task& task;
  std::byte* shared;
  // The number of the block's first line within the task.
  std::uint32_t first_line;
  // Counted from the task's first.
  int round = 0;
  // Whether this thread has seen a sign that some line may need a shift, since the last Guard.
  bool unusual = false;
  // Whether the last Guard worked out shifts. Otherwise all are 0.
  bool shifted = false;
};

// Where a thread's points lie in global memory.
struct Addresses {
  template <typename T>
  __device__ T* At(int i) const {
#ifdef __CUDACC_RTC__
    __builtin_assume(__isGlobal(first));
    return reinterpret_cast<T*>(first) + std::int64_t{step} * i;
#elif defined(__CUDA_ARCH__)
    // This is one instruction, for which the compiler would write about six.
    std::size_t address;
    asm("mad.wide.s32 %0, %1, %2, %3;"
        : "=l"(address)
        : "r"(step), "r"(static_cast<int>(i * sizeof(T))), "l"(__cvta_generic_to_global(first)));
    return static_cast<T*>(__cvta_global_to_generic(address));
#else
    return reinterpret_cast<T*>(first) + std::int64_t{step} * i;
#endif
  }

  std::byte* first;
  // In elements. Runs::CanStride() keeps it within 32 bits.
  int step;
  Dtype dtype;
};

// Reads an Access with its axes. The addresses start at that point of the transform, and are `step`
// points apart.
__device__ __forceinline__ Addresses NextAccess(const Launch& launch, int& at,
                                                std::uint32_t transform, std::int64_t point,
                                                int step) {
  const Access& access = Next<Access>(launch, at);
  std::byte* first = access.base + point * access.stride_bytes;
#pragma unroll 1
  for (int left = access.rank; left > 0; --left) {
    const AccessAxis& axis = Next<AccessAxis>(launch, at);
    first += axis.length.Remainder(transform) * axis.stride;
    transform = axis.length.Quotient(transform);
  }
  return {first + transform * access.slowest_stride,
          static_cast<int>(static_cast<std::uint32_t>(step) * access.stride), access.dtype};
}

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_BLOCK_CUH_
