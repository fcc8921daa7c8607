// A file is measured as it is spelled, not as this release would write it: another may have used other
// spacing, stored equal weights once, or added things of its own.
#include "engine/file_usage.h"

#include <array>
#include <nlohmann/json.hpp>

#include "graph/ops/quantization.h"

namespace kiln {
namespace {

using nlohmann::json;

enum Part { kHeader, kRecipe, kGraph, kPlan, kWeights, kKernels, kPadding, kChecksum, kOther, kPartCount };
constexpr std::array<std::string_view, kPartCount> kPartNames = {
    "header", "recipe", "graph", "plan", "weights", "kernels", "padding", "checksum", "other"};
using PartSizes = std::array<int64_t, kPartCount>;

Part part_of_member(const std::string& key) {
  if (key == "recipe" || key == "workspace_limit" || key == "tf32") return kRecipe;
  if (key == "graph" || key == "input_shapes") return kGraph;
  return key == "plans" ? kPlan : kOther;
}

/// The position of the quote that ends the JSON string at `start`.
size_t end_of_string(std::string_view text, size_t start) {
  size_t end = start + 1;
  while (text.at(end) != '"') end += text[end] == '\\' ? 2 : 1;
  return end;
}

/// Each member of the description counts with its key and the punctuation up to the next. The JSON library
/// keeps no positions, but it has accepted the text.
void add_description(PartSizes& sizes, std::string_view text) {
  Part part = kOther;
  size_t member_start = 0;
  bool has_key = false;
  int depth = 1;
  for (size_t i = text.find('{') + 1; depth > 0; ++i) {
    const char next = text.at(i);
    if (next == '"') {
      const size_t start = std::exchange(i, end_of_string(text, i));
      if (!std::exchange(has_key, true))
        part = part_of_member(json::parse(text.substr(start, i + 1 - start)));
    } else if (next == '{' || next == '[') {
      ++depth;
    } else if (next == '}' || next == ']') {
      --depth;
    } else if (next == ',' && depth == 1) {
      sizes[part] += static_cast<int64_t>(i + 1 - member_start);
      member_start = i + 1;
      has_key = false;
    }
  }
  sizes[part] += static_cast<int64_t>(text.size() - member_start);
}

struct Piece {
  int64_t offset = 0;
  int64_t bytes = 0;
  /// Null for a kernel.
  WeightInfo* weight = nullptr;
};

/// Bytes that two pieces share count for the first.
void add_data(PartSizes& sizes, std::vector<Piece> pieces, int64_t data_bytes) {
  int64_t counted = 0;
  const auto skip_to = [&](int64_t offset) {
    if (offset <= counted) return;
    const int64_t padded = std::min(offset, round_up(counted, kFileAlignment));
    sizes[kPadding] += padded - counted;
    sizes[kOther] += offset - padded;
    counted = offset;
  };
  std::ranges::stable_sort(pieces, {}, &Piece::offset);
  for (const Piece& piece : pieces) {
    skip_to(piece.offset);
    const int64_t bytes = std::max<int64_t>(piece.offset + piece.bytes - counted, 0);
    sizes[piece.weight != nullptr ? kWeights : kKernels] += bytes;
    if (piece.weight != nullptr) piece.weight->bytes = bytes;
    counted += bytes;
  }
  skip_to(data_bytes);
}

}  // namespace

bool dequantizes_weights(const Graph& graph, const Node& node) {
  return node.op.as<Dequantize>() != nullptr && std::ranges::all_of(node.inputs, [&](ValueId id) {
           return static_cast<bool>(graph.values[id].constant);
         });
}

std::vector<OwnedConstant> list_constants(const Graph& graph) {
  std::vector<OwnedConstant> constants;
  std::vector<bool> is_listed(graph.values.size());
  std::vector<const Node*> dequantizers(graph.values.size());
  const auto add = [&](ValueId id, const std::string& layer, const Node* dequantize = nullptr) {
    if (!graph.values[id].constant || is_listed[id]) return;
    is_listed[id] = true;
    constants.push_back({id, layer, dequantize});
  };
  for (const Node& node : graph.nodes) {
    if (dequantizes_weights(graph, node)) {
      dequantizers[node.outputs[0]] = &node;
      continue;
    }
    for (const ValueId id : node.uses()) {
      add(id, node.name);
      if (dequantizers[id] == nullptr) continue;
      for (const ValueId part : dequantizers[id]->inputs) add(part, node.name, dequantizers[id]);
    }
  }
  for (ValueId id = 0; id < graph.values.size(); ++id) add(id, {});
  return constants;
}

FileUsage file_usage(const EngineContents& contents) {
  const FileOutline outline = file_outline(contents);
  const json description = json::parse(outline.description);
  const json& stored_values = description.at("graph").at("values");
  const std::vector<OwnedConstant> constants = list_constants(contents.graph);

  FileUsage usage = {.weights = std::vector<WeightInfo>(constants.size())};
  std::vector<Piece> pieces;
  for (size_t i = 0; i < constants.size(); ++i) {
    const Value& value = contents.graph.values[constants[i].value];
    usage.weights[i] = {value.name, constants[i].layer, value.constant.type(), value.constant.shape()};
    pieces.push_back({stored_values.at(constants[i].value).at("constant").at("offset"),
                      static_cast<int64_t>(value.constant.byte_size()), &usage.weights[i]});
  }
  if (const json& plans = description.at("plans"); !plans.empty()) {
    for (const json& kernel : plans.at(0).at("kernels"))
      pieces.push_back({kernel.at("offset"), kernel.at("bytes")});
  }

  PartSizes sizes = {};
  sizes[kHeader] = outline.header_bytes;
  sizes[kPadding] = outline.padding_bytes;
  sizes[kChecksum] = outline.checksum_bytes;
  add_description(sizes, outline.description);
  add_data(sizes, std::move(pieces), outline.data_bytes);
  for (size_t part = 0; part < sizes.size(); ++part) {
    if (part != kOther || sizes[part] > 0)
      usage.parts.push_back({std::string(kPartNames[part]), sizes[part]});
    usage.bytes += sizes[part];
  }
  return usage;
}

}  // namespace kiln
