// Most of a detector's output is background. A query picks out the rest where the output lies, so that only
// that leaves a GPU.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

/// Some numbers of each row. All distances are in elements, within one sample of a dense output of any type.
struct RowField {
  size_t output = 0;
  int64_t offset = 0;
  /// From one row to the next, along each of RowQuery::rows. With zeros, all rows read the same numbers.
  std::array<int64_t, 2> row_strides = {};
  int64_t count = 1;
  int64_t stride = 1;
};

/// Reads outputs as a table with a row for each box that the network may propose.
struct RowQuery {
  /// The rows have two axes, such as anchors and cells. The second changes faster.
  std::array<int64_t, 2> rows = {1, 1};
  /// A row is taken if any of these numbers is at least `threshold`.
  RowField gate;
  float threshold = 0;
  std::vector<RowField> fields;

  /// The numbers in a row, over all fields.
  int64_t width() const {
    int64_t sum = 0;
    for (const RowField& field : fields) sum += field.count;
    return sum;
  }
};

/// The answer to a query.
struct Rows {
  /// Which rows were taken, in rising order.
  std::vector<int32_t> indices;
  /// Their fields, side by side.
  std::vector<float> values;

  std::span<const float> row(size_t position) const {
    const size_t width = values.size() / indices.size();
    return std::span(values).subspan(position * width, width);
  }
};

/// What someone wants to know of each sample.
struct OutputRequest {
  std::vector<RowQuery> queries;
  bool wants_tensors = false;
};

/// It owns its contents.
struct SampleOutputs {
  /// By query.
  std::vector<Rows> rows;
  /// If they were wanted: the engine's outputs, as for a batch of one.
  std::vector<Tensor> tensors;
};

/// Whether the query reads only what outputs of these numbers of elements hold.
bool stays_inside(const RowQuery& query, std::span<const int64_t> output_sizes);

/// On the host. `outputs` are those of one sample.
Rows select_rows(const RowQuery& query, std::span<const Tensor> outputs);

}  // namespace kiln
