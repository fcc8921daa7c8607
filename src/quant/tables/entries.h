// The syntax of a calibration table, apart from any model.
#pragma once

#include <string_view>
#include <vector>

#include "quant/calibration.h"

namespace kiln::tables {

struct Entry {
  std::string name;
  float scale = 0;
};

struct Entries {
  /// In the file's order, each name once. Not all of the scales need be usable.
  std::vector<Entry> tensors;
  std::set<std::string> float_layers;
  std::vector<std::string> warnings;
};

/// False for zero, negative numbers, infinity, NaN, and what writers leave for a tensor they never measured.
bool is_usable(float scale);

/// Takes TensorRT's text or TAO's JSON. Fails with the line.
Entries parse_entries(std::string_view text);

/// The lines of TensorRT's text that follow the header.
std::string entry_lines(const Calibration& calibration);

/// In quotes and on one line, whatever it holds, and cut short if it is long.
std::string in_quotes(std::string_view name);

}  // namespace kiln::tables
