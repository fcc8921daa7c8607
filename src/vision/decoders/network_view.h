// What every decoder needs to find its way in an engine's outputs.
#pragma once

#include <initializer_list>

#include "base/shape.h"
#include "vision/decoders/box_decoder.h"

namespace kiln {

/// An output as rows and columns.
struct Table {
  size_t output = 0;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t row_stride = 1;
  int64_t column_stride = 1;

  RowField field(int64_t first_column, int64_t count = 1) const {
    return {output, first_column * column_stride, {0, row_stride}, count, column_stride};
  }
  Table transposed() const { return {output, columns, rows, column_stride, row_stride}; }
};

/// One sample of an output, without the batch axis. The axes are in the model's order, however they are
/// stored.
struct OutputView {
  size_t index = 0;
  std::string name;
  DataType type = DataType::kFloat32;
  Shape shape;
  Ints strides;

  int64_t size() const { return element_count(shape); }
  /// Nothing unless it has two axes, once it sheds axes of size 1.
  std::optional<Table> table() const;
  /// Nothing unless it is a table of `columns`.
  std::optional<Table> table_of(int64_t columns) const;
  /// All its numbers, as one column.
  Table list() const { return {.output = index, .rows = size()}; }
};

/// An engine, and what is asked of its decoder.
struct NetworkView {
  NetworkView(std::string_view parser_name, const NetworkInfo& network, const DecoderOptions& options);

  /// Whether the user chose the decoder. It then treats the input's edges as nvinfer's parser does.
  bool is_named() const { return !parser_name.empty(); }
  /// The output with the first of these names that there is, or null.
  const OutputView* find(std::initializer_list<std::string_view> names) const;
  /// The last output whose name has `part` in it, or null.
  const OutputView* find_containing(std::string_view part) const;
  /// Empty if there is none.
  std::string_view metadata_at(const std::string& key) const;
  /// How many class names the model came with.
  std::optional<int> label_count() const;

  /// For messages.
  std::string describe_outputs() const;
  /// Fails: the outputs are not the `expected` ones.
  [[noreturn]] void refuse(std::string_view expected) const;

  std::string_view parser_name;
  SampleLayout input;
  std::vector<OutputView> outputs;
  const std::map<std::string, std::string>& metadata;
  DecoderOptions options;
};

}  // namespace kiln
