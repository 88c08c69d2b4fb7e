#include "kernels/cpu/block.h"

#include <algorithm>
#include <type_traits>

#include "kernels/formulas/functions.h"

// Tells GCC that no iteration of the next loop reads what another writes. It cannot see that for a
// loop that works in place, and would not vectorise it.
#ifdef __clang__
#define SPECTRAD_NO_OVERLAP
#else
#define SPECTRAD_NO_OVERLAP _Pragma("GCC ivdep")
#endif

namespace spectrad::cpu {
namespace {

// The parts of a block.
template <typename N>
struct Parts {
  N* re;
  N* im;

  Complex<N> operator[](int i) const { return {re[i], im[i]}; }
  void Set(int i, Complex<N> z) const {
    re[i] = z.re;
    im[i] = z.im;
  }
};

// Returns false, with `to` as it was, if a product is not finite and so needs a second try.
template <typename Real>
bool MultiplyPlainly(Parts<Real> a, Parts<Real> b, Parts<Real> to, int count) {
  Real re[kBlockSize], im[kBlockSize];
  int others = 0;
  for (int i = 0; i < count; ++i) {
    const Complex<Real> product = Multiply(a[i], b[i]);
    re[i] = product.re;
    im[i] = product.im;
    others |= !IsFinite(product.re);
    others |= !IsFinite(product.im);
  }
  if (others != 0) return false;
  std::copy_n(re, count, to.re);
  std::copy_n(im, count, to.im);
  return true;
}

// `to` is `a` or `b`. If either is complex, both have their imaginary parts.
template <Function kFunction, typename N>
void EvaluateAll(Parts<N> a, bool a_complex, Parts<N> b, bool b_complex, Parts<N> to, int count) {
  if (!a_complex && !b_complex) {
    SPECTRAD_NO_OVERLAP
    for (int i = 0; i < count; ++i) {
      const Complex<N> z = Evaluate<kFunction, N>({a.re[i], 0}, false, {b.re[i], 0}, false);
      to.re[i] = z.re;
      if constexpr (kFunction == Function::kMakeComplex) to.im[i] = z.im;
    }
  } else if constexpr (std::is_floating_point_v<N>) {
    const auto with_flags = [&](auto first, auto second) {
      SPECTRAD_NO_OVERLAP
      for (int i = 0; i < count; ++i) to.Set(i, Evaluate<kFunction>(a[i], first, b[i], second));
    };
    if constexpr (kFunction == Function::kMultiply) {
      if (!a_complex) return with_flags(std::false_type{}, std::true_type{});
      if (!b_complex) return with_flags(std::true_type{}, std::false_type{});
      if (MultiplyPlainly(a, b, to, count)) return;
    }
    // No other function asks whether its first number is complex, once either is.
    with_flags(std::true_type{}, b_complex);
  }
}

}  // namespace

template <typename N>
void Block<N>::Load(Dtype dtype, const void* first, std::int64_t stride, int count, int at) {
  complex_ = IsComplex(dtype);
  N* __restrict re = re_ + at;
  N* __restrict im = im_ + at;
  if (stride == 0) {
    const Complex<N> z = LoadNumber<N>(dtype, first, 0);
    std::fill_n(re, count, z.re);
    if (complex_) std::fill_n(im, count, z.im);
    return;
  }
  VisitElement(dtype, [&]<typename T>(T) {
    // At -O3 the compiler makes a second, vectorised loop for a stride of 1.
    for (int i = 0; i < count; ++i) {
      const Complex<N> z = NumberOf<N>(static_cast<const T*>(first)[i * stride]);
      re[i] = z.re;
      if constexpr (kIsComplex<T>) im[i] = z.im;
    }
  });
}

template <typename N>
void Block<N>::Apply(Operation operation, Block* arguments, int count) {
  const int taken = ArgumentsOf(operation.function);
  Block& other = taken > 0 ? arguments[taken - 1] : *this;
  const bool other_complex = taken > 0 && other.complex_;
  const bool any_complex = operation.complex || other_complex;
  if (any_complex) {
    MakeComplex(count);
    other.MakeComplex(count);
  }
  const Parts<N> mine = {re_, im_}, theirs = {other.re_, other.im_};
  if (operation.function == Function::kWhere) {
    const auto choose = [&](N* kept, const N* otherwise) {
      for (int i = 0; i < count; ++i) {
        const N yes = kept[i], no = otherwise[i];
        kept[i] = arguments[0].re_[i] != 0 ? yes : no;
      }
    };
    choose(mine.re, theirs.re);
    if (any_complex) choose(mine.im, theirs.im);
  }
  const bool swap = operation.swap;
  VisitFunction(operation.function, [&](auto function) {
    EvaluateAll<decltype(function)::value>(
        swap ? theirs : mine, swap ? other_complex : operation.complex, swap ? mine : theirs,
        swap ? operation.complex : other_complex, mine, count);
  });
  complex_ = GivesComplex(operation.function, any_complex);
}

template <typename N>
void Block<N>::Store(Dtype dtype, void* target, int count) {
  if (IsComplex(dtype) || dtype == Dtype::kBool) MakeComplex(count);
  VisitElement(dtype, [&]<typename T>(T) {
    if constexpr (kIsMapTarget<T>) {
      constexpr bool kBothParts = kIsComplex<T> || std::is_same_v<T, Bool>;
      T* __restrict to = static_cast<T*>(target);
      for (int i = 0; i < count; ++i) to[i] = ElementOf<T, N>({re_[i], kBothParts ? im_[i] : 0});
    }
  });
}

template <typename N>
void Block<N>::MakeComplex(int count) {
  if (!complex_) std::fill_n(im_, count, N{0});
}

template class Block<float>;
template class Block<double>;
template class Block<std::int64_t>;

}  // namespace spectrad::cpu
