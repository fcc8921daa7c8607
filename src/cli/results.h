// The library's values as JSON and as tables, the same in every command.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "kiln/engine.h"

namespace kiln::cli {

using Json = nlohmann::ordered_json;

/// On one line, in ASCII. Bytes that are not UTF-8 become U+FFFD.
std::string to_line(const Json& value);
/// Prints an object with a line for each member, and for each item of a member that is a list.
void print_json(const Json& object);

/// A float as the double with the same shortest digits: 0.9, not 0.8999999761581421.
double as_written(float value);

Json json_of(const std::vector<TensorInfo>& tensors);
Json json_of(const LayerTensor& tensor);
Json json_of(const LayerInfo& layer);

/// Such as "1,380,412".
std::string format_exact(int64_t number);
/// Such as "a, b and 12 more".
std::string some_of(const std::vector<std::string>& names);

std::string inputs_and_outputs_table(const std::vector<TensorInfo>& inputs,
                                     const std::vector<TensorInfo>& outputs);

}  // namespace kiln::cli
