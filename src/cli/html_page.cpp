#include "cli/html_page.h"

#include <map>

#include "cli/page_files.h"
#include "cli/results.h"
#include "cli/text.h"
#include "kiln/process.h"

namespace kiln::cli {
namespace {

/// `text` with each `{{NAME}}` replaced. What is put in is not searched again.
std::string fill(std::string_view text, const std::map<std::string_view, std::string>& values) {
  std::string result;
  for (size_t open = 0; (open = text.find("{{")) != std::string_view::npos;) {
    const size_t close = text.find("}}", open);
    result += text.substr(0, open);
    result += values.at(text.substr(open + 2, close - open - 2));
    text.remove_prefix(close + 2);
  }
  return result += text;
}

std::string joined_files(std::string_view extension) {
  std::string text;
  for (const PageFile& file : page_files()) {
    if (file.name.ends_with(extension)) text += file.text;
  }
  return text;
}

std::string escaped(std::string_view text, const std::map<char, std::string_view>& escapes) {
  std::string result;
  for (const char& character : text) {
    const auto escape = escapes.find(character);
    result += escape == escapes.end() ? std::string_view(&character, 1) : escape->second;
  }
  return result;
}

/// Names are spelled as on the terminal, so that bytes which are not text stay visible and distinct.
Json names_of(const std::vector<std::string>& names) {
  Json list = Json::array();
  for (const std::string& name : names) list.push_back(printable(name));
  return list;
}

template <class Item>
Json data_of(const std::vector<Item>& items);

Json tensor_data(const auto& tensor) {
  return {
      {"name", printable(tensor.name)}, {"type", to_string(tensor.type)}, {"shape", to_string(tensor.shape)}};
}

Json data_of(const TensorInfo& port) { return tensor_data(port); }

Json data_of(const LayerTensor& tensor) {
  Json data = tensor_data(tensor);
  data["sourceNames"] = names_of(tensor.source_names);
  if (tensor.layer) data["layer"] = *tensor.layer;
  if (tensor.scale) data.update({{"scale", *tensor.scale}, {"zeroPoint", tensor.zero_point}});
  return data;
}

Json data_of(const LayerInfo& layer) {
  return {{"name", printable(layer.name)},           {"operation", printable(layer.operation)},
          {"shape", to_string(layer.shape)},         {"sourceLayers", names_of(layer.source_layers)},
          {"precision", printable(layer.precision)}, {"tactic", printable(layer.tactic)},
          {"multiplyAdds", layer.multiply_adds},     {"weightBytes", layer.weight_bytes},
          {"movedBytes", layer.moved_bytes},         {"inputs", data_of(layer.inputs)},
          {"outputs", data_of(layer.outputs)},       {"readsLayers", layer.reads_layers},
          {"readsInputs", layer.reads_inputs}};
}

Json data_of(const WeightInfo& weight) {
  Json data = tensor_data(weight);
  data["layer"] = printable(weight.layer);
  data["bytes"] = weight.bytes;
  return data;
}

Json data_of(const FileUsage::Part& part) { return {{"name", part.name}, {"bytes", part.bytes}}; }

Json data_of(const ArenaUsage::Buffer& buffer) {
  return {{"tensors", names_of(buffer.tensors)},
          {"offset", buffer.offset},
          {"bytes", buffer.bytes},
          {"firstLayer", buffer.first_layer},
          {"lastLayer", buffer.last_layer}};
}

template <class Item>
Json data_of(const std::vector<Item>& items) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(data_of(item));
  return list;
}

/// What the page's scripts read. It is theirs alone, and no promise as `kiln inspect --json` is.
Json page_data(const Description& description) {
  Json data = {{"version", version()},
               {"inputs", data_of(description.inputs)},
               {"outputs", data_of(description.outputs)},
               {"layers", data_of(description.layers)},
               {"tensors", data_of(description.tensors)}};
  if (description.recipe.empty()) return data;
  const FileUsage& file = description.file;
  const ArenaUsage& arena = description.arena;
  data["recipe"] = Json::parse(description.recipe);
  data["file"] = {{"bytes", file.bytes}, {"parts", data_of(file.parts)}, {"weights", data_of(file.weights)}};
  data["arena"] = {
      {"bytes", description.arena_bytes},        {"workspaceBytes", description.workspace_bytes},
      {"peakBytes", arena.peak_bytes},           {"peakLayer", arena.peak_layer},
      {"alignmentBytes", arena.alignment_bytes}, {"fragmentationBytes", arena.fragmentation_bytes},
      {"buffers", data_of(arena.buffers)}};
  return data;
}

}  // namespace

std::string html_page(const Description& description, std::string_view title) {
  // Without a '<', no name can end the element that it is in.
  return fill(joined_files(".html"), {{"title", escaped(printable(title), {{'<', "&lt;"}, {'&', "&amp;"}})},
                                      {"data", escaped(to_line(page_data(description)), {{'<', "\\u003c"}})},
                                      {"style", joined_files(".css")},
                                      {"script", joined_files(".js")}});
}

}  // namespace kiln::cli
