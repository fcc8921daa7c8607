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
  static constexpr int kChains = 4;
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
    // Several partial results, so that none waits for the one before.
    Vector partials[kChains] = {neutral, neutral, neutral, neutral};
    int64_t column = 0;
    for (; column + kChains * kLanes <= length; column += kChains * kLanes) {
      KILN_UNROLL
      for (int i = 0; i < kChains; ++i) partials[i] = combine(partials[i], term(column + i * kLanes, kLanes));
    }
    Vector partial = combine(combine(partials[0], partials[1]), combine(partials[2], partials[3]));
    for (; column + kLanes <= length; column += kLanes) partial = combine(partial, term(column, kLanes));
    if (const int64_t count = length - column; count > 0)
      partial = combine(partial, hn::IfThenElse(hn::FirstN(Floats(), count), term(column, count), neutral));
    // Each round pairs lanes that are half as far apart.
    const hn::RebindToSigned<Floats> indices;
    KILN_UNROLL
    for (int distance = kLanes / 2; distance > 0; distance /= 2) {
      const auto partners = hn::Xor(hn::Iota(indices, 0), hn::Set(indices, distance));
      partial = combine(partial, hn::TableLookupLanes(partial, hn::IndicesFromVec(Floats(), partners)));
    }
    return partial;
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
    for (int64_t row = 0; row < size.rows; ++row)
      visit(AlongRow{size.columns}, Source{x.at(row), 0, 1}, y.from(row));
    return;
  }
  // The same walk twice: with these constants, the compiler can make its loads and stores plain ones.
  int64_t row = 0;
  for (; x.pitch == 1 && y.pitch == 1 && row + kLanes <= size.rows; row += kLanes)
    visit(AcrossRows{size.columns, kLanes}, Source{x.at(row), 1, x.stride},
          Destination{y.at(row), 1, y.stride});
  for (; row < size.rows; row += kLanes)
    visit(AcrossRows{size.columns, std::min(kLanes, size.rows - row)}, x.from(row), y.from(row));
}

/// Reduces the terms along a walk. A mean is left as a sum.
template <class Walk, class Term>
HWY_INLINE auto total_of(Reduction reduction, const Walk& walk, const Term& term) {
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

void expect(BlockSize size, Source input, const float* weights, float bias, Destination output) {
  for (int64_t row = 0; row < size.rows; row += kLanes) {
    const AcrossRows walk = {size.columns, std::min(kLanes, size.rows - row)};
    const auto element = [&](int64_t column, int64_t count)
                             KILN_SIMD_LAMBDA { return walk.read(input.from(row), column, count); };
    const Vector largest = total_of(Reduction::kMax, walk, element);
    Vector weighted = splat(0);
    const Vector sum = total_of(Reduction::kSum, walk, [&](int64_t column, int64_t count) KILN_SIMD_LAMBDA {
      const Vector power = exponential(hn::Sub(element(column, count), largest));
      weighted = hn::MulAdd(power, splat(weights[column]), weighted);
      return power;
    });
    walk.write_total(hn::Add(hn::Div(weighted, sum), splat(bias)), output.from(row));
  }
}

/// The columns of dense rows, with a total for each in memory.
struct DownColumns {
  static constexpr int kRowsAtOnce = 8;
  BlockSize size;
  float* totals;

  /// Reduces term(row, column, count).
  template <class Combine>
  HWY_INLINE void fold(Vector neutral, const Combine& combine, const auto& term) const {
    std::fill_n(totals, size.columns, hn::GetLane(neutral));
    int64_t row = 0;
    for (; row + kRowsAtOnce <= size.rows; row += kRowsAtOnce)
      fold_rows<kRowsAtOnce>(row, neutral, combine, term);
    for (; row < size.rows; ++row) fold_rows<1>(row, neutral, combine, term);
  }

  template <int kRows, class Combine>
  HWY_INLINE void fold_rows(int64_t row, Vector neutral, const Combine& combine, const auto& term) const {
    for_each_vector(size.columns, [&](int64_t column, int64_t count) KILN_SIMD_LAMBDA {
      Vector partial = neutral;
      KILN_UNROLL
      for (int i = 0; i < kRows; ++i) partial = combine(partial, term(row + i, column, count));
      store(combine(load(totals + column, count), partial), totals + column, count);
    });
  }
};

void reduce_columns(Reduction reduction, BlockSize size, Source x, float* totals) {
  total_of(reduction, DownColumns{size, totals},
           [&](int64_t row, int64_t column, int64_t count)
               KILN_SIMD_LAMBDA { return load(x.at(row) + column, count); });
}

void sum_squared_deviations(BlockSize size, Source x, const float* means, float* totals) {
  total_of(Reduction::kSum, DownColumns{size, totals},
           [&](int64_t row, int64_t column, int64_t count) KILN_SIMD_LAMBDA {
             const Vector centred = hn::Sub(load(x.at(row) + column, count), load(means + column, count));
             return hn::Mul(centred, centred);
           });
}

void rescale_columns(BlockSize size, Source input, const float* means, const float* factors, Destination y) {
  map(
      size, y,
      [](Vector x, Vector mean, Vector factor) KILN_SIMD_LAMBDA { return hn::Mul(hn::Sub(x, mean), factor); },
      input, Source{means, 0, 1}, Source{factors, 0, 1});
}

constexpr ReductionLoops kLoops = {
    reduce, softmax, standardize, expect, reduce_columns, sum_squared_deviations, rescale_columns};

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
const kiln::cpu::ReductionLoops& kiln::cpu::select_reduction_loops() { return KILN_SELECT(kLoops); }
#endif
