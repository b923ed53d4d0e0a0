// Arithmetic on SIMD registers, through the vector extensions that GCC and Clang share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#define JCRF_INLINE inline __attribute__((always_inline))
#define JCRF_INLINE_LAMBDA __attribute__((always_inline))

namespace jcrf {

using std::size_t;

#if defined(__AVX512F__)
constexpr size_t kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr size_t kVectorBytes = 32;
#else
constexpr size_t kVectorBytes = 16;
#endif

template <class Element>
struct VectorOf {
  typedef Element type __attribute__((vector_size(kVectorBytes)));
};

template <class Element>
using Vector = typename VectorOf<Element>::type;

template <class Real>
constexpr size_t kLanes = kVectorBytes / sizeof(Real);

template <class Real>
constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

// The least multiple of the vector's lanes that holds so many columns.
template <class Real>
constexpr size_t padded(size_t columns) {
  return (columns + kLanes<Real> - 1) / kLanes<Real> * kLanes<Real>;
}

template <class Real>
JCRF_INLINE Vector<Real> load(const Real* source) {
  Vector<Real> vector;
  std::memcpy(&vector, source, sizeof vector);
  return vector;
}

template <class Real>
JCRF_INLINE void store(Real* target, Vector<Real> vector) {
  // Unlike memcpy, a typed store tells the compiler that no size or pointer has changed.
  typedef Real Unaligned __attribute__((vector_size(kVectorBytes), aligned(sizeof(Real))));
  *reinterpret_cast<Unaligned*>(target) = vector;
}

template <class Real>
JCRF_INLINE Vector<Real> broadcast(Real value) {
  return value - Vector<Real>{};
}

// Adds each lane to a double, for a sum too long for float's precision.
template <class Real>
JCRF_INLINE void add_to_doubles(double* target, Vector<Real> vector) {
  typedef double Doubles __attribute__((vector_size(kLanes<Real> * sizeof(double)), aligned(sizeof(double))));
  *reinterpret_cast<Doubles*>(target) += __builtin_convertvector(vector, Doubles);
}

// Lane by lane. Where `candidate` is NaN, `best` stays.
template <class V>
JCRF_INLINE V maximum(V best, V candidate) {
  return candidate > best ? candidate : best;
}

// Joins a vector's lanes by halves, so in log2(lanes) steps.
template <class Real, size_t Bytes, class V, class Join>
JCRF_INLINE Real join_lanes(V vector, Join join) {
  if constexpr (Bytes > 16) {
    typedef Real Half __attribute__((vector_size(Bytes / 2)));
    Half halves[2];
    std::memcpy(halves, &vector, Bytes);
    return join_lanes<Real, Bytes / 2>(join(halves[0], halves[1]), join);
  } else if constexpr (Bytes == 4 * sizeof(Real)) {
    const V pairs = join(vector, V{vector[2], vector[3], vector[0], vector[1]});
    return join(pairs[0], pairs[1]);
  } else {
    return join(vector[0], vector[1]);
  }
}

template <class Real>
JCRF_INLINE Real sum_of_lanes(Vector<Real> vector) {
  return join_lanes<Real, kVectorBytes>(vector, [](auto a, auto b) { return a + b; });
}

template <class Real>
JCRF_INLINE Real maximum_of_lanes(Vector<Real> vector) {
  return join_lanes<Real, kVectorBytes>(vector, [](auto a, auto b) { return maximum(a, b); });
}

// The terms of exp's Taylor series from x^Power / Power! to x^Degree / Degree!, divided by x^Power.
template <class Real, int Degree, int Power = 0>
JCRF_INLINE Vector<Real> exp_series(Vector<Real> x, double coefficient = 1) {
  if constexpr (Power == Degree) {
    return broadcast(Real(coefficient));
  } else {
    return Real(coefficient) + x * exp_series<Real, Degree, Power + 1>(x, coefficient / (Power + 1));
  }
}

// exp(x) for x <= 0, to within rounding. It is 0 where the result would not be a normal number, and NaN for NaN.
template <class Real>
JCRF_INLINE Vector<Real> exp_of_nonpositive(Vector<Real> x) {
  using Limits = std::numeric_limits<Real>;
  constexpr bool kIsFloat = std::is_same_v<Real, float>;
  using Bits = std::conditional_t<kIsFloat, uint32_t, uint64_t>;
  constexpr Bits kMantissaBits = Limits::digits - 1;
  constexpr Bits kExponentBias = Limits::max_exponent - 1;
  constexpr long double kLog2 = 0.693147180559945309417232121458L;
  constexpr int kDegree = kIsFloat ? 7 : 13;
  // log 2 in two parts, of which the first has so few bits that its multiples are exact.
  constexpr Real kLog2High = kIsFloat ? 0x1.62e4p-1 : 0x1.62e42feep-1;
  constexpr Real kLog2Low = kIsFloat ? 1.4286068203094172e-6 : 1.9082149292705877e-10;
  // Adding this rounds to a whole number, which the sum's last bits then hold.
  constexpr Real kRounder = Real(Bits{3} << (kMantissaBits - 1));

  // x = n log 2 + remainder, so exp(x) = 2^n exp(remainder).
  const Vector<Real> rounded = x * Real(1 / kLog2) + kRounder;
  const Vector<Real> n = rounded - kRounder;
  const Vector<Real> remainder = x - n * kLog2High - n * kLog2Low;
  const auto power_of_two = (Vector<Real>)(((Vector<Bits>)rounded + kExponentBias) << kMantissaBits);
  const Vector<Real> result = power_of_two * exp_series<Real, kDegree>(remainder);
  return x < Real(Limits::min_exponent * kLog2) ? Vector<Real>{} : result;
}

}  // namespace jcrf
