// Text for people.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/description.h"

namespace kiln::cli {

/// The pieces between separators; at least one.
std::vector<std::string_view> split(std::string_view text, char separator);

/// Spells control characters and bytes that are not UTF-8 as "\x1b", so that a name cannot drive a terminal.
std::string printable(std::string_view text);

/// Such as "912 B" or "1.38 MB".
std::string format_bytes(int64_t bytes);
/// Such as "912" or "1.38 G".
std::string format_count(int64_t count);
/// Such as "1 layer" or "12 layers".
std::string plural(int64_t count, std::string_view noun);
/// Such as "1x64x56x56, 1x64x1x1". A long list ends with how many more there are.
std::string shapes_of(const std::vector<LayerTensor>& tensors);

/// Rows under a heading, in aligned columns. Cells are made printable.
class Table {
 public:
  enum Alignment { kLeft, kRight };
  struct Column {
    std::string heading;
    Alignment alignment = kLeft;
  };

  explicit Table(const std::vector<Column>& columns);

  void add_row(std::vector<std::string> cells);
  /// Columns that are empty in every row are left out.
  std::string to_string() const;

 private:
  std::vector<Alignment> alignments_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace kiln::cli
