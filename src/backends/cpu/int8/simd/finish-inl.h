// From sums to results: scale, bias, rectifier, skip and rounding in one pass.
#if defined(KILN_INT8_FINISH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_INT8_FINISH_INL_H
#undef KILN_INT8_FINISH_INL_H
#else
#define KILN_INT8_FINISH_INL_H
#endif

#include "backends/cpu/int8/simd/group-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::int8::HWY_NAMESPACE {

/// What a loop does beyond scale and bias. The commonest cases have loops without branches.
struct Stages {
  bool leaks = false;
  bool has_symmetric_skip = false;
  bool rounds = false;
  bool is_general = false;
};

template <int kWidth>
HWY_INLINE void load_scaled(Vector (&x)[kGroupVectors], const SumBlock<int32_t>& block, const Finish&,
                            Group<kWidth> group) {
  const Source bits = {reinterpret_cast<const float*>(block.sums.data), block.sums.pitch};
  KILN_EACH(x[i] = hn::ConvertTo(Floats(), hn::BitCast(Integers(), load(group.in(bits, i), group.count))));
  KILN_EACH(x[i] = hn::Mul(x[i], load(block.scales + group.column(i), group.count)));
  KILN_EACH(x[i] = hn::Add(x[i], load(block.biases + group.column(i), group.count)));
}

template <int kWidth>
HWY_INLINE void load_scaled(Vector (&x)[kGroupVectors], const SumBlock<float>& block, const Finish& finish,
                            Group<kWidth> group) {
  KILN_EACH(x[i] = hn::Mul(load(group.in(block.sums, i), group.count), splat(finish.common_scale)));
}

/// A strip takes one cache line of each pixel, which the processor does not foresee. The address may be
/// outside the buffer.
HWY_INLINE void prefetch_below(const int8_t* here, int64_t pitch) {
  constexpr int64_t kRows = 32;
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(here) + kRows * pitch), 0, 2);
}

template <Stages kStages, class Sum>
HWY_NOINLINE void finish_as(const SumBlock<Sum>& block, const Finish& finish) {
  constexpr bool kIsBounded = kStages.rounds && std::is_integral_v<Sum>;
  // Copies, which no store of a byte can be suspected of changing.
  const SumBlock<Sum> b = block;
  const Finish f = finish;
  const Quantization skip = {f.skip_scale, kStages.is_general ? b.skip.quantization.zero_point : 0};
  const Bytes skip_bytes = {static_cast<const int8_t*>(b.skip.data), b.skip.pitch};
  const Source skip_floats = {static_cast<const float*>(b.skip.data), b.skip.pitch};
  const Matrix<int8_t> bytes = {static_cast<int8_t*>(b.output.data), b.output.pitch};
  const Destination floats = {static_cast<float*>(b.output.data), b.output.pitch};
  for_each_group(b.size, [&](auto group) KILN_SIMD_LAMBDA {
    Vector x[kGroupVectors];
    load_scaled(x, b, f, group);
    if (kStages.has_symmetric_skip && group.kRows == 1) {
      prefetch_below(group.in(skip_bytes, 0), skip_bytes.pitch);
      prefetch_below(group.in(bytes, 0), bytes.pitch);
    }
    if (kStages.leaks) {
      KILN_EACH(x[i] = hn::Max(hn::Mul(x[i], splat(f.slope)), x[i]));
    }
    if (kStages.is_general) {
      KILN_EACH(x[i] = clamp(x[i], f.before_skip));
    }
    if (kStages.has_symmetric_skip || (kStages.is_general && b.skip.quantization)) {
      KILN_EACH(x[i] = hn::Add(x[i], load_real(group.in(skip_bytes, i), group.count, skip)));
    } else if (kStages.is_general && b.skip.data != nullptr) {
      KILN_EACH(x[i] =
                    hn::Add(x[i], hn::Mul(load(group.in(skip_floats, i), group.count), splat(skip.scale))));
    }
    if (kStages.rounds || (kStages.is_general && b.output.quantization))
      return store_rounded<kIsBounded>(x, f.rounding, bytes, group);
    if (kStages.is_general) {
      KILN_EACH(x[i] = clamp(x[i], f.rounding.bounds));
    }
    KILN_EACH(store(x[i], group.in(floats, i), group.count));
  });
}

template <class Sum>
void finish_sums(const SumBlock<Sum>& block, const Finish& finish) {
  const bool has_skip = block.skip.data != nullptr;
  const bool has_symmetric_skip = block.skip.quantization && block.skip.quantization.zero_point == 0;
  const bool rounds_simply =
      block.output.quantization && (!has_skip || has_symmetric_skip) && finish.before_skip == Bounds();
  if constexpr (std::is_integral_v<Sum>) {
    const bool leaks = finish.slope != 1;
    if (!block.output.quantization && !has_skip && !leaks && finish.rounding.bounds == Bounds())
      return finish_as<Stages{}>(block, finish);
    if (!rounds_simply || !finish.is_bounded)
      return finish_as<Stages{.leaks = true, .is_general = true}>(block, finish);
    if (leaks && has_skip)
      return finish_as<Stages{.leaks = true, .has_symmetric_skip = true, .rounds = true}>(block, finish);
    if (leaks) return finish_as<Stages{.leaks = true, .rounds = true}>(block, finish);
  } else if (!rounds_simply) {
    return finish_as<Stages{.is_general = true}>(block, finish);
  }
  if (has_skip) return finish_as<Stages{.has_symmetric_skip = true, .rounds = true}>(block, finish);
  finish_as<Stages{.rounds = true}>(block, finish);
}

inline void add(BlockSize size, Bytes a, Bytes b, const Addition& addition, Matrix<int8_t> y) {
  for_each_group(flattened(size, a, b, y), [=](auto group) KILN_SIMD_LAMBDA {
    Vector sums[kGroupVectors];
    KILN_EACH(sums[i] = hn::Add(load_real(group.in(a, i), group.count, addition.a),
                                load_real(group.in(b, i), group.count, addition.b)));
    store_rounded(sums, addition.rounding, y, group);
  });
}

}  // namespace kiln::cpu::int8::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
