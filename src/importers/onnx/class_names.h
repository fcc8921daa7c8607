// The class names that exporters leave in a model's metadata.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace kiln::onnx {

/// A name on each line, from what Python prints for a list of strings, or for a dictionary of them whose keys
/// count from 0. Nothing for any other text.
std::optional<std::string> parse_class_names(std::string_view text);

}  // namespace kiln::onnx
