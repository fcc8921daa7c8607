#include "vision/frames/rows.h"

#include "base/tensor.h"

namespace kiln {
namespace {

/// Rows are judged so many at a time.
constexpr int64_t kBlockRows = 1024;

/// Sets `taken` for each of `rows` rows, the first of which starts at `gate`.
template <class T>
void judge_rows(const T* gate, const RowQuery& query, int64_t rows, int32_t* __restrict taken) {
  const RowField& field = query.gate;
  const float threshold = query.threshold;
  const auto passes = [&](T value) { return int32_t{convert_element<float>(value) >= threshold}; };
  // Whichever way the numbers are adjacent, the inner loop runs that way.
  if (field.row_strides[1] == 1) {
    std::fill_n(taken, rows, 0);
    for (int64_t i = 0; i < field.count; ++i) {
      const T* column = gate + i * field.stride;
      for (int64_t row = 0; row < rows; ++row) taken[row] |= passes(column[row]);
    }
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    const T* numbers = gate + row * field.row_strides[1];
    int32_t any = 0;
    if (field.stride == 1) {
      for (int64_t i = 0; i < field.count; ++i) any |= passes(numbers[i]);
    } else {
      for (int64_t i = 0; i < field.count; ++i) any |= passes(numbers[i * field.stride]);
    }
    taken[row] = any;
  }
}

template <class T>
std::vector<int32_t> taken_rows(const RowQuery& query, const T* elements) {
  std::vector<int32_t> indices;
  std::array<int32_t, kBlockRows> taken;
  const auto [outer_stride, inner_stride] = query.gate.row_strides;
  for (int64_t outer = 0; outer < query.rows[0]; ++outer) {
    for (int64_t first = 0; first < query.rows[1]; first += kBlockRows) {
      const int64_t rows = std::min(kBlockRows, query.rows[1] - first);
      judge_rows(elements + query.gate.offset + outer * outer_stride + first * inner_stride, query, rows,
                 taken.data());
      for (int64_t row = 0; row < rows; ++row) {
        if (taken[row] != 0) indices.push_back(static_cast<int32_t>(outer * query.rows[1] + first + row));
      }
    }
  }
  return indices;
}

/// Fills the field's columns, from `column` on, in each of the rows.
template <class T>
void copy_field(const RowQuery& query, const RowField& field, const T* elements, int64_t column, Rows& rows) {
  const int64_t width = query.width();
  for (size_t position = 0; position < rows.indices.size(); ++position) {
    const int64_t index = rows.indices[position];
    const T* numbers = elements + field.offset + index / query.rows[1] * field.row_strides[0] +
                       index % query.rows[1] * field.row_strides[1];
    for (int64_t i = 0; i < field.count; ++i)
      rows.values[position * width + column + i] = convert_element<float>(numbers[i * field.stride]);
  }
}

}  // namespace

bool stays_inside(const RowQuery& query, std::span<const int64_t> output_sizes) {
  const auto is_inside = [&](const RowField& field) {
    if (field.output >= output_sizes.size()) return false;
    int64_t lowest = field.offset;
    int64_t highest = field.offset;
    for (const auto& [count, stride] : {std::pair(query.rows[0], field.row_strides[0]),
                                        {query.rows[1], field.row_strides[1]},
                                        {field.count, field.stride}}) {
      if (count == 0) return true;
      (stride < 0 ? lowest : highest) += (count - 1) * stride;
    }
    return lowest >= 0 && highest < output_sizes[field.output];
  };
  return is_inside(query.gate) && std::ranges::all_of(query.fields, is_inside);
}

Rows select_rows(const RowQuery& query, std::span<const Tensor> outputs) {
  std::vector<int64_t> sizes;
  for (const Tensor& output : outputs) sizes.push_back(output.size());
  KILN_CHECK(stays_inside(query, sizes));

  Rows rows;
  const Tensor& gate = outputs[query.gate.output];
  rows.indices =
      visit_type(gate.type(), [&]<class T>(T) { return taken_rows(query, gate.values<T>().data()); });
  rows.values.resize(rows.indices.size() * query.width());
  int64_t column = 0;
  for (const RowField& field : query.fields) {
    const Tensor& output = outputs[field.output];
    visit_type(output.type(),
               [&]<class T>(T) { copy_field(query, field, output.values<T>().data(), column, rows); });
    column += field.count;
  }
  return rows;
}

}  // namespace kiln
