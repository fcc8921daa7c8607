#include "backends/cpu/int8/panels.h"

#include <cstring>

namespace kiln::cpu::int8 {
namespace {

/// A slice stays in the L1 cache while all tiles of a block pass by.
constexpr int64_t kSliceBytes = 24 << 10;

}  // namespace

Panels::Panels(const PanelShape& shape, const DotProducts& dots)
    : shape_(shape), dots_(dots), padded_filters_(round_up(shape.filters, dots.lanes)) {
  const int64_t most_quads = kSliceBytes / (dots.panel_vectors * dots.lanes * kQuadBytes);
  slice_quads_ = Partition::at_most(shape.piece_quads(), most_quads).largest();
  slice_pieces_ = std::max<int64_t>(1, most_quads / shape.piece_quads());
}

template <class Visit>
void Panels::for_each_panel(int64_t strip, int64_t matrix, const Visit& visit) const {
  const int64_t first = strip * kStripWidth;
  const int64_t width = std::min(kStripWidth, padded_filters_ - first);
  const int64_t panel_width = dots_.panel_vectors * dots_.lanes;
  const int64_t column_bytes = shape_.quads() * kQuadBytes;
  char* weights = memory_ + (first * shape_.matrices + matrix * width) * column_bytes;
  for (int64_t column = 0; column < width; column += panel_width)
    visit(Range{column, std::min(panel_width, width - column)}, weights + column * column_bytes);
}

void Panels::set(int64_t strip, int64_t matrix, Matrix<const char> columns) {
  const int64_t quads = shape_.quads();
  for_each_panel(strip, matrix, [&](Range panel, char* weights) {
    const int64_t count = std::min(panel.count, filters_of(strip).count - panel.first);
    for (int64_t quad = 0; quad < quads; ++quad, weights += panel.count * kQuadBytes) {
      for (int64_t i = 0; i < count; ++i)
        std::memcpy(weights + i * kQuadBytes, columns.at(panel.first + i) + quad * kQuadBytes, kQuadBytes);
    }
  });
}

void Panels::multiply(const QuadRows& rows, int64_t strip, int64_t matrix, const int32_t* start,
                      int32_t* sums) const {
  const Multiplier& multiplier = shape_.element_bytes == 1 ? dots_.bytes : dots_.words;
  for_each_panel(strip, matrix, [&](Range panel, const char* weights) {
    IntegerProduct product = {.rows = rows,
                              .vectors = panel.count / dots_.lanes,
                              .weights = weights,
                              .start = start + panel.first,
                              .sums = sums + panel.first,
                              .sums_pitch = kStripWidth};
    QuadRows& slice = product.rows;
    for (int64_t piece = 0; piece < rows.pieces; piece += slice_pieces_) {
      for (int64_t quad = 0; quad < rows.depth; quad += slice_quads_) {
        slice.data = rows.data + piece * rows.piece_pitch + quad * kQuadBytes;
        slice.pieces = std::min(slice_pieces_, rows.pieces - piece);
        slice.depth = std::min(slice_quads_, rows.depth - quad);
        multiplier.multiply(product);
        product.weights += slice.pieces * slice.depth * panel.count * kQuadBytes;
        product.start = product.sums;
        product.start_pitch = kStripWidth;
      }
    }
  });
}

}  // namespace kiln::cpu::int8
