// From sums to results: scale, bias, rectifier, skip and rounding in one pass.
#if defined(KILN_INT8_FINISH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_INT8_FINISH_INL_H
#undef KILN_INT8_FINISH_INL_H
#else
#define KILN_INT8_FINISH_INL_H
#endif

#include "backends/cpu/int8/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::int8::HWY_NAMESPACE {

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_sums(Tag floats, const float* from) {
  return hn::LoadU(floats, from);
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_sums(Tag floats, const int32_t* from) {
  return hn::ConvertTo(floats, hn::LoadU(hn::RebindToSigned<Tag>(), from));
}

/// What a loop does beyond scale, bias and bounds. The commonest cases have loops without branches.
struct Stages {
  bool leaks = false;
  bool has_int8_skip = false;
  bool is_general = false;
};

template <Stages kStages, class Sum>
HWY_NOINLINE void finish_as(BlockSize size, Matrix<const Sum> sums, const Finish& finish) {
  // A copy, which no store of a byte can be suspected of changing.
  const Finish f = finish;
  const Quantization skip = {f.skip_scale, f.skip.quantization.zero_point};
  const Rounding rounding(f.bounds, f.output.quantization.zero_point);
  for_each_group(size, [&](auto tag, auto& group, int64_t row, int64_t first) KILN_SIMD_LAMBDA {
#define KILN_EACH(statement) \
  each(tag, group, first, [&](auto& x, [[maybe_unused]] int64_t column) KILN_SIMD_LAMBDA { statement; })
    KILN_EACH(x = hn::Mul(load_sums(tag, sums.at(row) + column), hn::LoadU(tag, f.scales + column)));
    KILN_EACH(x = hn::Add(x, hn::LoadU(tag, f.biases + column)));
    if (kStages.leaks) KILN_EACH(x = hn::Max(hn::Mul(x, hn::Set(tag, f.slope)), x));
    if (kStages.is_general) KILN_EACH(x = clamp(tag, x, f.before_skip));
    if (kStages.has_int8_skip || (kStages.is_general && f.skip.quantization)) {
      KILN_EACH(x = hn::Add(x, load_real(tag, f.skip.as<int8_t>().at(row) + column, skip)));
    } else if (kStages.is_general && f.skip.data != nullptr) {
      const float* floats = f.skip.as<float>().at(row);
      KILN_EACH(x = hn::Add(x, hn::Mul(hn::LoadU(tag, floats + column), hn::Set(tag, skip.scale))));
    }
    if (kStages.is_general && !f.output.quantization) {
      KILN_EACH(hn::StoreU(clamp(tag, x, f.bounds), tag, f.output.as<float>().at(row) + column));
    } else {
      store_rounded(tag, group, rounding, f.output.as<int8_t>().at(row) + first);
    }
#undef KILN_EACH
  });
}

template <class Sum>
void finish_sums(BlockSize size, Matrix<const Sum> sums, const Finish& finish) {
  const bool leaks = finish.slope != 1;
  if (finish.output.quantization && finish.skip.data == nullptr) {
    if (leaks) return finish_as<Stages{.leaks = true}>(size, sums, finish);
    return finish_as<Stages{}>(size, sums, finish);
  }
  // Few depthwise convolutions, whose sums are floats, have a skip.
  if constexpr (std::is_integral_v<Sum>) {
    if (finish.output.quantization && finish.skip.quantization && finish.before_skip == Bounds()) {
      if (leaks) return finish_as<Stages{.leaks = true, .has_int8_skip = true}>(size, sums, finish);
      return finish_as<Stages{.has_int8_skip = true}>(size, sums, finish);
    }
  }
  finish_as<Stages{.leaks = true, .is_general = true}>(size, sums, finish);
}

inline void add(BlockSize size, Bytes a, Bytes b, const Addition& addition, Matrix<int8_t> y) {
  const Rounding rounding(addition.bounds, addition.zero_point);
  for_each_group(flattened(size, a, b, y),
                 [=](auto tag, auto& sums, int64_t row, int64_t first) KILN_SIMD_LAMBDA {
                   each(tag, sums, first, [&](auto& sum, int64_t column) KILN_SIMD_LAMBDA {
                     sum = hn::Add(load_real(tag, a.at(row) + column, addition.a),
                                   load_real(tag, b.at(row) + column, addition.b));
                   });
                   store_rounded(tag, sums, rounding, y.at(row) + first);
                 });
}

}  // namespace kiln::cpu::int8::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
