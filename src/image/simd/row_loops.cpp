#include "image/simd/row_loops.h"

#include <cstring>

#include "backends/cpu/simd/targets.h"
#include "base/float16.h"

// This includes the present file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/simd/row_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace kiln::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr int kLanes = hn::MaxLanes(Floats());
constexpr int kWindowBytes = ColumnTable::kWindowBytes;

#if HWY_TARGET == HWY_SCALAR

template <bool kGathers>
struct Windows {
  static constexpr int kCount = 1;

  Windows(const uint8_t* row, const int32_t* starts) : bytes(row + *starts) {}

  Vector pick(const int32_t* shuffle, int component) const {
    return hn::Set(Floats(), bytes[(*shuffle & (kWindowBytes - 1)) + component]);
  }

  const uint8_t* bytes;
};

#else

using Integers = hn::RebindToSigned<Floats>;
constexpr int kLanesInBlock = kWindowBytes / sizeof(int32_t);

HWY_INLINE int32_t load_word(const uint8_t* bytes) {
  int32_t word;
  std::memcpy(&word, bytes, sizeof(word));
  return word;
}

template <bool kGathers, class D>
HWY_INLINE hn::Vec<D> load_windows(D d, const uint8_t* row, const int32_t* starts) {
  constexpr size_t kBlocks = hn::MaxLanes(D()) / kLanesInBlock;
  if constexpr (kBlocks > 1) {
    const hn::Half<D> half;
    const int32_t* upper = starts + kBlocks / 2 * (kGathers ? kLanesInBlock : 1);
    return hn::Combine(d, load_windows<kGathers>(half, row, upper),
                       load_windows<kGathers>(half, row, starts));
  } else if constexpr (kGathers) {
    // On many processors the gather instruction is slower than this.
    auto words = hn::Set(d, load_word(row + starts[0]));
    for (int i = 1; i < kLanesInBlock; ++i) words = hn::InsertLane(words, i, load_word(row + starts[i]));
    return words;
  } else {
    return hn::BitCast(d, hn::LoadU(hn::Repartition<uint8_t, D>(), row + *starts));
  }
}

/// One load of a ColumnTable.
template <bool kGathers>
struct Windows {
  static constexpr int kCount = kGathers ? kLanes : kLanes / kLanesInBlock;

  HWY_INLINE Windows(const uint8_t* row, const int32_t* starts)
      : bytes(load_windows<kGathers>(Integers(), row, starts)) {}

  HWY_INLINE Vector pick(const int32_t* shuffle, int component) const {
    const auto indices = hn::Add(hn::LoadU(Integers(), shuffle), hn::Set(Integers(), component));
    return hn::ConvertTo(Floats(), hn::TableLookupBytesOr0(bytes, indices));
  }

  hn::Vec<Integers> bytes;
};

#endif

/// `kLoads` is 0 where it is no constant.
template <int kComponents, bool kGathers, int kTapsPerLoad, int kLoads>
void resize_with(const ColumnTable& table, const uint8_t* row, const uint8_t* next_row, float* lines,
                 int64_t pitch) {
  const int loads = kLoads > 0 ? kLoads : table.loads;
  const int32_t* starts = table.starts.data();
  const int32_t* shuffles = table.shuffles.data();
  const float* weights = table.weights.data();
  for (const float* const end = lines + table.vectors * kLanes; lines < end; lines += kLanes) {
    Vector sums[kComponents];
    for (Vector& sum : sums) sum = hn::Zero(Floats());
    __builtin_prefetch(next_row + starts[0]);
    if (kGathers) __builtin_prefetch(next_row + starts[kLanes / 2]);
    for (int load = 0; load < loads; ++load, starts += Windows<kGathers>::kCount) {
      const Windows<kGathers> windows(row, starts);
      for (int tap = 0; tap < kTapsPerLoad; ++tap, shuffles += kLanes, weights += kLanes) {
        const Vector weight = hn::LoadU(Floats(), weights);
        for (int c = 0; c < kComponents; ++c)
          sums[c] = hn::MulAdd(windows.pick(shuffles, c), weight, sums[c]);
      }
    }
    for (int c = 0; c < kComponents; ++c) hn::StoreU(sums[c], Floats(), lines + c * pitch);
  }
}

template <int kComponents, bool kGathers>
auto* resizer_for(const ColumnTable& table) {
  if (table.taps_per_load == 1) {
    return table.loads == 1 ? resize_with<kComponents, kGathers, 1, 1>
                            : resize_with<kComponents, kGathers, 1, 0>;
  }
  return table.loads == 1 ? resize_with<kComponents, kGathers, 2, 1>
                          : resize_with<kComponents, kGathers, 2, 0>;
}

template <int kComponents>
auto* resizer_for(const ColumnTable& table) {
  return table.gathers ? resizer_for<kComponents, true>(table) : resizer_for<kComponents, false>(table);
}

void resize(const ColumnTable& table, const uint8_t* row, const uint8_t* next_row, float* lines,
            int64_t pitch) {
  auto* const resizer = table.components == 1   ? resizer_for<1>(table)
                        : table.components == 2 ? resizer_for<2>(table)
                                                : resizer_for<3>(table);
  resizer(table, row, next_row, lines, pitch);
}

void blend(std::span<const float* const> lines, const float* weights, int64_t length, float* sum) {
  const Floats d;
  // Each pass adds one more line to the sum, but the first takes two.
  const float* earlier = lines[0];
  Vector earlier_weight = hn::Set(d, weights[0]);
  for (size_t i = 1; i < lines.size(); ++i) {
    const float* line = lines[i];
    const Vector weight = hn::Set(d, weights[i]);
    for (int64_t x = 0; x < length; x += kLanes) {
      const Vector so_far = hn::Mul(hn::LoadU(d, earlier + x), earlier_weight);
      hn::StoreU(hn::MulAdd(hn::LoadU(d, line + x), weight, so_far), d, sum + x);
    }
    earlier = sum;
    earlier_weight = hn::Set(d, 1);
  }
}

/// T is float, uint8_t, or uint16_t for the bits of a half.
template <class T, class D>
HWY_INLINE hn::Vec<hn::Rebind<T, D>> stored_as(D d, hn::Vec<D> value) {
  const hn::Rebind<T, D> stored;
  if constexpr (std::is_same_v<T, float>) {
    return value;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    const auto inside = hn::Clamp(hn::Add(value, hn::Set(d, 0.5F)), hn::Zero(d), hn::Set(d, 255));
    return hn::DemoteTo(stored, hn::ConvertTo(hn::RebindToSigned<D>(), inside));
  } else if constexpr (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || (HWY_ARCH_ARM_A64 && kLanes > 1)) {
    return hn::BitCast(stored, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), value));
  } else {
    // Where the processor has no such conversion, Highway's rounds down.
    float floats[kLanes];
    uint16_t halves[kLanes] = {};
    hn::StoreU(value, d, floats);
    for (size_t i = 0; i < hn::Lanes(d); ++i) halves[i] = to_float16(floats[i]).bits;
    return hn::LoadU(stored, halves);
  }
}

template <class D>
HWY_INLINE hn::Vec<D> channel_of(D d, const hn::Vec<D> (&components)[3], const ChannelFormula& formula,
                                 const float* mean, int64_t mean_index) {
  auto value = hn::Set(d, formula.bias);
  for (int i = 0; i < 3; ++i) value = hn::MulAdd(components[i], hn::Set(d, formula.weights[i]), value);
  value = hn::Clamp(value, hn::Zero(d), hn::Set(d, 255));
  if (mean != nullptr) value = hn::Sub(value, hn::LoadU(d, mean + mean_index));
  return hn::MulAdd(value, hn::Set(d, formula.gain), hn::Set(d, formula.offset));
}

/// The pixels fill at least one vector. The arguments are copies, which the stores cannot change.
template <class T, class D>
void write_vectors(D d, const std::array<const float*, 3> lines, const ChannelFormulas formulas,
                   const InputPixels pixels) {
  const hn::Rebind<T, D> stored;
  const int64_t lanes = hn::Lanes(d);
  const int64_t plane = pixels.layout.height * pixels.layout.width;
  const bool is_grey = pixels.layout.channels == 1;
  const bool is_planar = pixels.layout.pixel_stride == 1;
  T* const to = static_cast<T*>(pixels.first);
  for (int64_t next = 0; next < pixels.count; next += lanes) {
    const int64_t x = std::min(next, pixels.count - lanes);  // The last overlaps the one before.
    const hn::Vec<D> components[] = {hn::LoadU(d, lines[0] + x), hn::LoadU(d, lines[1] + x),
                                     hn::LoadU(d, lines[2] + x)};
    const auto first = stored_as<T>(d, channel_of(d, components, formulas[0], pixels.mean, x));
    if (is_grey) {
      hn::StoreU(first, stored, to + x);
      continue;
    }
    const auto second = stored_as<T>(d, channel_of(d, components, formulas[1], pixels.mean, plane + x));
    const auto third = stored_as<T>(d, channel_of(d, components, formulas[2], pixels.mean, 2 * plane + x));
    if (is_planar) {
      hn::StoreU(first, stored, to + x);
      hn::StoreU(second, stored, to + plane + x);
      hn::StoreU(third, stored, to + 2 * plane + x);
    } else {
      hn::StoreInterleaved3(first, second, third, stored, to + 3 * x);
    }
  }
}

template <class T>
void write_as(const std::array<const float*, 3>& lines, const ChannelFormulas& formulas,
              const InputPixels& pixels) {
  if (pixels.count >= kLanes) return write_vectors<T>(Floats(), lines, formulas, pixels);
  write_vectors<T>(hn::CappedTag<float, 1>(), lines, formulas, pixels);
}

void write(const std::array<const float*, 3>& lines, const ChannelFormulas& formulas,
           const InputPixels& pixels) {
  if (pixels.type == DataType::kFloat16) return write_as<uint16_t>(lines, formulas, pixels);
  if (pixels.type == DataType::kUint8) return write_as<uint8_t>(lines, formulas, pixels);
  write_as<float>(lines, formulas, pixels);
}

}  // namespace

constexpr RowLoops kRowLoops = {kLanes, resize, blend, write};

}  // namespace kiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln {

const RowLoops& select_row_loops() { return KILN_SELECT(kRowLoops); }

}  // namespace kiln
#endif
