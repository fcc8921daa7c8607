#include "cli/results.h"

#include <fmt/format.h>

#include "cli/console.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

std::string variable_sizes(const TensorInfo& tensor) {
  if (tensor.counted_axis) return fmt::format("at most; the data decides axis {}", *tensor.counted_axis);
  if (tensor.open_axes.empty()) return {};
  return fmt::format("or any size along {} {}", tensor.open_axes.size() == 1 ? "axis" : "axes",
                     fmt::join(tensor.open_axes, ", "));
}

}  // namespace

std::string to_line(const Json& value) { return value.dump(-1, ' ', true, Json::error_handler_t::replace); }

void print_json(const Json& object) {
  std::string members;
  for (const auto& [key, value] : object.items()) {
    members += fmt::format("{}\n  {}: ", members.empty() ? "" : ",", to_line(key));
    if (!value.is_array() || value.empty()) {
      members += to_line(value);
      continue;
    }
    std::string items;
    for (const Json& item : value) items += (items.empty() ? "\n    " : ",\n    ") + to_line(item);
    members += '[' + items + "\n  ]";
  }
  print('{' + members + "\n}\n");
}

double as_written(float value) { return std::stod(fmt::format("{}", value)); }

Json json_of(const std::vector<TensorInfo>& tensors) {
  Json list = Json::array();
  for (const TensorInfo& tensor : tensors) {
    list.push_back({{"name", tensor.name}, {"type", to_string(tensor.type)}, {"shape", tensor.shape}});
    if (!tensor.open_axes.empty()) list.back()["open_axes"] = tensor.open_axes;
    if (tensor.counted_axis) list.back()["counted_axis"] = *tensor.counted_axis;
  }
  return list;
}

Json json_of(const LayerTensor& tensor) {
  Json object = {{"name", tensor.name}, {"type", to_string(tensor.type)}, {"shape", tensor.shape}};
  // Types are worked out together with the shapes.
  if (tensor.layer && tensor.shape == Shape{-1}) object.erase("type");
  if (tensor.scale) {
    object["scale"] = as_written(*tensor.scale);
    object["zero_point"] = tensor.zero_point;
  }
  return object;
}

Json json_of(const LayerInfo& layer) {
  Json object = {{"name", layer.name}, {"operation", layer.operation}, {"shape", layer.shape}};
  if (!layer.precision.empty()) object["precision"] = layer.precision;
  if (!layer.tactic.empty()) object["tactic"] = layer.tactic;
  object["multiply_adds"] = layer.multiply_adds;
  object["weight_bytes"] = layer.weight_bytes;
  object["source_layers"] = layer.source_layers;
  object["moved_bytes"] = layer.moved_bytes;
  for (const auto& [key, tensors] :
       {std::pair("inputs", &layer.inputs), std::pair("outputs", &layer.outputs)}) {
    object[key] = Json::array();
    for (const LayerTensor& tensor : *tensors) object[key].push_back(json_of(tensor));
  }
  return object;
}

std::string format_exact(int64_t number) {
  std::string digits = std::to_string(number);
  for (auto i = std::ssize(digits) - 3; i > (number < 0 ? 1 : 0); i -= 3) digits.insert(i, ",");
  return digits;
}

std::string some_of(const std::vector<std::string>& names) {
  constexpr size_t kShown = 3;
  if (names.size() <= kShown) return fmt::format("{}", fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(std::span(names).first(kShown - 1), ", "),
                     names.size() - kShown + 1);
}

std::string inputs_and_outputs_table(const std::vector<TensorInfo>& inputs,
                                     const std::vector<TensorInfo>& outputs) {
  Table table({{""}, {"Name"}, {"Type"}, {"Shape"}, {""}});
  for (const auto& [role, tensors] : {std::pair("input", &inputs), std::pair("output", &outputs)}) {
    for (const TensorInfo& tensor : *tensors) {
      table.add_row({role, tensor.name, std::string(to_string(tensor.type)), to_string(tensor.shape),
                     variable_sizes(tensor)});
    }
  }
  return table.to_string();
}

}  // namespace kiln::cli
