#include "backends/cpu/int8/product_conv.h"

#include <cstring>

namespace kiln::cpu::int8 {

ProductShape::ProductShape(const Int8ConvLayer& layer, int64_t pieces)
    : encoding(layer.encoding()),
      panels(layer.filters, select_dot_products()),
      pieces(pieces),
      piece_quads(ceil_div(layer.depth() / pieces * encoding.element_bytes, kQuadBytes)),
      weight_bytes(layer.op.group * panels.padded_filters() * filter_bytes()) {
  // Strips that fit the L1 cache together are one task, which then writes whole pixels.
  constexpr int64_t kPartBytes = 16 << 10;
  part_strips = std::clamp<int64_t>(kPartBytes / (Panels::kStripWidth * filter_bytes()), 1, panels.strips());
  parts = ceil_div(panels.strips(), part_strips);

  // Few pixels keep their sums in the L1 cache. Many make up for filters that come from far away.
  constexpr int64_t kFewPixels = 60;
  constexpr int64_t kManyPixels = 210;
  constexpr int64_t kCachedWeightBytes = 768 << 10;
  run_pixels = weight_bytes / layer.op.group <= kCachedWeightBytes ? kFewPixels : kManyPixels;

  const auto bytes = static_cast<double>(weight_bytes);
  const double products = bytes / static_cast<double>(encoding.element_bytes) *
                          static_cast<double>(layer.samples * layer.geometry.output_pixels());
  cycles =
      products / encoding.multiplier(select_dot_products()).products_per_cycle + bytes * kCyclesPerWeightByte;
}

void ProductConv::pack(float* memory) {
  weights_ = reinterpret_cast<char*>(memory);
  offsets_ = layer().offsets(shape_.encoding.shift);
  if (shape_.encoding.element_bytes == 1) return pack_as<int8_t>();
  pack_as<int16_t>();
}

template <class T>
void ProductConv::pack_as() {
  constexpr int64_t kQuadElements = kQuadBytes / sizeof(T);
  const int64_t channels = layer().channels;
  const int64_t taps = layer().geometry.taps();
  const int64_t piece_taps = taps / shape_.pieces;
  const int64_t quads = shape_.quads();
  std::vector<T> row(quads * kQuadElements);
  for (int64_t filter = 0; filter < layer().all_filters(); ++filter) {
    const int8_t* stored = layer().stored_filter(filter);
    const int32_t zero_point = layer().filter_zero_point(filter);
    for (int64_t tap = 0; tap < taps; ++tap) {
      T* to = &row[tap / piece_taps * shape_.piece_quads * kQuadElements + tap % piece_taps * channels];
      for (int64_t channel = 0; channel < channels; ++channel)
        to[channel] = static_cast<T>(stored[channel * taps + tap] - zero_point);
    }
    const int64_t column = filter % layer().filters;
    const Range panel = shape_.panels.panel_of(column);
    char* to = weights_of(filter / layer().filters, panel) + (column - panel.first) * kQuadBytes;
    for (int64_t quad = 0; quad < quads; ++quad)
      std::memcpy(to + quad * panel.count * kQuadBytes, &row[quad * kQuadElements], kQuadBytes);
  }
}

void ProductConv::encode(BlockSize size, Bytes x, Matrix<char> y) const {
  if (shape_.encoding.element_bytes == 2)
    return loops().widen(size, x, {reinterpret_cast<int16_t*>(y.data), y.pitch / 2});
  loops().shift(size, x, shape_.encoding.shift, {reinterpret_cast<int8_t*>(y.data), y.pitch});
}

void ProductConv::multiply(const QuadRows& windows, int64_t group, int64_t part, const Outputs& outputs,
                           int64_t pixel, float* scratch) const {
  const Panels& panels = shape_.panels;
  auto* sums = reinterpret_cast<int32_t*>(scratch);
  const int64_t group_start = group * layer().filters;
  const int64_t last_strip = std::min((part + 1) * shape_.part_strips, panels.strips()) - 1;
  IntegerProduct product = {.rows = windows};
  QuadRows& run = product.rows;
  for (int64_t left = windows.count; left > 0; left -= run.count) {
    // The last two runs share what is left, so that neither is very short.
    run.count = left <= shape_.run_pixels ? left : std::min(shape_.run_pixels, (left + 1) / 2);
    for (int64_t strip = part * shape_.part_strips; strip <= last_strip; ++strip) {
      const Range filters = panels.filters_of(strip);
      product.sums_pitch = panels.padded_width(strip);
      panels.for_each_panel(strip, [&](Range panel) {
        product.columns = panel.count;
        product.weights = weights_of(group, panel);
        product.start = &offsets_[group_start + panel.first];
        product.sums = sums + (panel.first - filters.first);
        multiplier_.multiply(product);
      });
      finish({run.count, filters.count}, {sums, product.sums_pitch}, outputs, pixel,
             group_start + filters.first);
    }
    run.starts += run.count;
    pixel += run.count;
  }
}

}  // namespace kiln::cpu::int8
