#include "backends/cpu/simd/reduction.h"

#include "backends/cpu/simd/targets.h"

// This includes the present file again for each instruction set.
#define HWY_TARGET_INCLUDE "backends/cpu/simd/reduction.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// Rows whose elements are adjacent: each is taken by itself, a vector at a time.
struct AlongRow {
  int64_t length;

  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) const {
    for_each_vector(length, visit);
  }
  HWY_INLINE Vector read(Source x, int64_t column, int64_t count) const {
    return load(x.at(0, column), count, x.stride);
  }
  HWY_INLINE void write(Vector value, Destination y, int64_t column, int64_t count) const {
    store(value, y.at(0, column), count, y.stride);
  }
  HWY_INLINE void write_total(Vector total, Destination y) const { *y.data = hn::GetLane(total); }

  /// The row's total, in every lane.
  template <class Combine>
  HWY_INLINE Vector fold(Vector neutral, const Combine& combine, const auto& term) const {
    Vector partial = neutral;
    for_each([&](int64_t column, int64_t count) KILN_SIMD_LAMBDA {
      partial = combine(partial, hn::IfThenElse(hn::FirstN(Floats(), count), term(column, count), neutral));
    });
    float lanes[kLanes];
    store(partial, lanes);
    Vector total = neutral;
    for (const float lane : lanes) total = combine(total, splat(lane));
    return total;
  }
};

/// Any other rows: one in each lane.
struct AcrossRows {
  int64_t length;
  int64_t rows;

  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) const {
    for (int64_t column = 0; column < length; ++column) visit(column, rows);
  }
  HWY_INLINE Vector read(Source x, int64_t column, int64_t count) const {
    return load(x.at(0, column), count, x.pitch);
  }
  HWY_INLINE void write(Vector value, Destination y, int64_t column, int64_t count) const {
    store(value, y.at(0, column), count, y.pitch);
  }
  HWY_INLINE void write_total(Vector total, Destination y) const { write(total, y, 0, rows); }

  /// Each row's total. Folding in groups keeps the rounding errors of a long sum small.
  template <class Combine>
  HWY_INLINE Vector fold(Vector neutral, const Combine& combine, const auto& term) const {
    constexpr int64_t kGroup = 256;
    Vector total = neutral;
    for (int64_t first = 0; first < length; first += kGroup) {
      Vector partial = neutral;
      for (int64_t column = first; column < std::min(first + kGroup, length); ++column)
        partial = combine(partial, term(column, rows));
      total = combine(total, partial);
    }
    return total;
  }
};

/// Calls visit(walk, x, y) with AlongRow or AcrossRows until all rows are done.
template <class Visit>
HWY_INLINE void for_each_walk(BlockSize size, Source x, Destination y, const Visit& visit) {
  if (x.stride == 1 && size.columns >= kLanes) {
    for (int64_t row = 0; row < size.rows; ++row) visit(AlongRow{size.columns}, x.from(row), y.from(row));
  } else {
    for (int64_t row = 0; row < size.rows; row += kLanes)
      visit(AcrossRows{size.columns, std::min(kLanes, size.rows - row)}, x.from(row), y.from(row));
  }
}

/// Reduces term(column, count) over a walk's rows. A mean is left as a sum.
template <class Walk, class Term>
HWY_INLINE Vector total_of(Reduction reduction, const Walk& walk, const Term& term) {
#define KILN_FOLD(neutral, operation) \
  walk.fold(                          \
      splat(neutral), [](Vector total, Vector x) KILN_SIMD_LAMBDA { return operation(x, total); }, term)
  switch (reduction) {
    case Reduction::kMax: return KILN_FOLD(-kInfinity, hn::Max);
    case Reduction::kMin: return KILN_FOLD(kInfinity, hn::Min);
    case Reduction::kProd: return KILN_FOLD(1, hn::Mul);
    default: return KILN_FOLD(0, hn::Add);
  }
#undef KILN_FOLD
}

void reduce(Reduction reduction, BlockSize size, Source input, Destination output) {
  const Vector divisor = splat(reduction == Reduction::kMean ? static_cast<float>(size.columns) : 1);
  for_each_walk(size, input, output, [&](const auto& walk, Source x, Destination y) KILN_SIMD_LAMBDA {
    const auto element = [&](int64_t column, int64_t count)
                             KILN_SIMD_LAMBDA { return walk.read(x, column, count); };
    walk.write_total(hn::Div(total_of(reduction, walk, element), divisor), y);
  });
}

void softmax(bool log, BlockSize size, Source input, Destination output) {
  for_each_walk(size, input, output, [&](const auto& walk, Source x, Destination y) KILN_SIMD_LAMBDA {
    const auto element = [&](int64_t column, int64_t count)
                             KILN_SIMD_LAMBDA { return walk.read(x, column, count); };
    const Vector largest = total_of(Reduction::kMax, walk, element);
    const Vector sum = total_of(Reduction::kSum, walk, [&](int64_t column, int64_t count) KILN_SIMD_LAMBDA {
      const Vector shifted = hn::Sub(element(column, count), largest);
      const Vector power = exponential(shifted);
      walk.write(log ? shifted : power, y, column, count);
      return power;
    });
    const Vector norm = log ? logarithm(sum) : hn::Div(splat(1), sum);
    walk.for_each([&](int64_t column, int64_t count) KILN_SIMD_LAMBDA {
      const Vector value = walk.read(y, column, count);
      walk.write(log ? hn::Sub(value, norm) : hn::Mul(value, norm), y, column, count);
    });
  });
}

void standardize(float epsilon, BlockSize size, Source input, Source scale, Source bias, Destination output) {
  const Vector length = splat(static_cast<float>(size.columns));
  for_each_walk(size, input, output, [&](const auto& walk, Source x, Destination y) KILN_SIMD_LAMBDA {
    const auto element = [&](int64_t column, int64_t count)
                             KILN_SIMD_LAMBDA { return walk.read(x, column, count); };
    const Vector mean = hn::Div(total_of(Reduction::kSum, walk, element), length);
    const Vector squares =
        total_of(Reduction::kSum, walk, [&](int64_t column, int64_t count) KILN_SIMD_LAMBDA {
          const Vector centred = hn::Sub(element(column, count), mean);
          return hn::Mul(centred, centred);
        });
    const Vector factor = hn::Div(splat(1), hn::Sqrt(hn::Add(hn::Div(squares, length), splat(epsilon))));
    walk.for_each([&](int64_t column, int64_t count) KILN_SIMD_LAMBDA {
      const Vector standard = hn::Mul(hn::Sub(element(column, count), mean), factor);
      walk.write(hn::MulAdd(standard, walk.read(scale, column, count), walk.read(bias, column, count)), y,
                 column, count);
    });
  });
}

constexpr ReductionLoops kLoops = {reduce, softmax, standardize};

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
const kiln::cpu::ReductionLoops& kiln::cpu::select_reduction_loops() { return KILN_SELECT(kLoops); }
#endif
