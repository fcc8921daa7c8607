// kiln inspect: what is inside a model or an engine.
#include <map>

#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/destination.h"
#include "cli/html_page.h"
#include "cli/results.h"
#include "cli/text.h"
#include "kiln/file.h"

namespace kiln::cli {
namespace {

bool is_of_engine(const Description& description) { return !description.recipe.empty(); }

/// The sums of the weights' bytes, by `key_of` each, in the order of first use.
template <class KeyOf>
std::vector<FileUsage::Part> sum_weights(const FileUsage& file, const KeyOf& key_of) {
  std::vector<FileUsage::Part> sums;
  std::map<std::string, size_t> positions;
  for (const WeightInfo& weight : file.weights) {
    const auto [position, is_new] = positions.emplace(key_of(weight), sums.size());
    if (is_new) sums.push_back({position->first});
    sums[position->second].bytes += weight.bytes;
  }
  return sums;
}

std::vector<FileUsage::Part> weights_by_type(const FileUsage& file) {
  return sum_weights(file, [](const WeightInfo& weight) { return to_string(weight.type); });
}

std::map<std::string, int64_t> multiply_adds_by_precision(const Description& description) {
  std::map<std::string, int64_t> sums;
  for (const LayerInfo& layer : description.layers) {
    if (layer.multiply_adds > 0) sums[layer.precision] += layer.multiply_adds;
  }
  return sums;
}

// As JSON.

Json json_of(const std::vector<FileUsage::Part>& parts) {
  Json object = Json::object();
  for (const FileUsage::Part& part : parts) object[part.name] = part.bytes;
  return object;
}

Json json_with_origin(const LayerTensor& tensor) {
  Json object = cli::json_of(tensor);
  object["source_names"] = tensor.source_names;
  object["layer"] = tensor.layer ? Json(*tensor.layer) : Json();
  object["fused"] = tensor.is_fused;
  return object;
}

void add_memory(Json& object, const Description& description) {
  const FileUsage& file = description.file;
  object["file_bytes"] = file.bytes;
  object["file_parts"] = json_of(file.parts);
  object["weight_types"] = json_of(weights_by_type(file));
  object["weights"] = Json::array();
  for (const WeightInfo& weight : file.weights) {
    object["weights"].push_back({{"layer", weight.layer},
                                 {"name", weight.name},
                                 {"type", to_string(weight.type)},
                                 {"shape", weight.shape},
                                 {"bytes", weight.bytes}});
  }
  const ArenaUsage& arena = description.arena;
  object["workspace_bytes"] = description.workspace_bytes;
  object["arena_bytes"] = description.arena_bytes;
  object["arena_parts"] = {{"peak", arena.peak_bytes},
                           {"alignment", arena.alignment_bytes},
                           {"fragmentation", arena.fragmentation_bytes}};
  object["arena_peak_layer"] = arena.buffers.empty() ? Json() : Json(arena.peak_layer);
  object["buffers"] = Json::array();
  for (const ArenaUsage::Buffer& buffer : arena.buffers) {
    object["buffers"].push_back({{"tensors", buffer.tensors},
                                 {"offset", buffer.offset},
                                 {"bytes", buffer.bytes},
                                 {"first_layer", buffer.first_layer},
                                 {"last_layer", buffer.last_layer}});
  }
}

Json json_of(const Description& description) {
  Json object = {{"inputs", cli::json_of(description.inputs)},
                 {"outputs", cli::json_of(description.outputs)},
                 {"layers", Json::array()},
                 {"tensors", Json::array()}};
  for (const LayerInfo& layer : description.layers) {
    Json& item = object["layers"].emplace_back(cli::json_of(layer));
    item["reads_layers"] = layer.reads_layers;
    item["reads_inputs"] = layer.reads_inputs;
  }
  for (const LayerTensor& tensor : description.tensors) object["tensors"].push_back(json_with_origin(tensor));
  if (is_of_engine(description)) {
    object["recipe"] = Json::parse(description.recipe);
    object["multiply_adds_by_precision"] = multiply_adds_by_precision(description);
    add_memory(object, description);
  }
  return object;
}

// As text.

std::string scale_of(const LayerTensor& tensor) {
  return tensor.scale ? fmt::format("{:.4g}", *tensor.scale) : "";
}

std::string zero_point_of(const LayerTensor& tensor) {
  return tensor.zero_point != 0 ? std::to_string(tensor.zero_point) : "";
}

std::string layers_table(const std::vector<LayerInfo>& layers) {
  Table table({{"#", Table::kRight},
               {"Layer"},
               {"Operation"},
               {"Shape"},
               {"Precision"},
               {"Scale"},
               {"Zero point", Table::kRight},
               {"Tactic"},
               {"Multiply-adds", Table::kRight},
               {"Weights", Table::kRight},
               {"Also stands for"}});
  for (size_t i = 0; i < layers.size(); ++i) {
    const LayerInfo& layer = layers[i];
    std::vector<std::string> others = layer.source_layers;
    std::erase(others, layer.name);
    const LayerTensor result = layer.outputs.empty() ? LayerTensor() : layer.outputs[0];
    table.add_row({std::to_string(i), layer.name, layer.operation, to_string(layer.shape), layer.precision,
                   scale_of(result), zero_point_of(result), layer.tactic,
                   layer.multiply_adds > 0 ? format_count(layer.multiply_adds) : "",
                   layer.weight_bytes > 0 ? format_bytes(layer.weight_bytes) : "", some_of(others)});
  }
  return table.to_string();
}

std::string tensors_table(const Description& description, const std::vector<LayerTensor>& tensors) {
  Table table({{"Tensor"},
               {"Type"},
               {"Shape"},
               {"Scale"},
               {"Zero point", Table::kRight},
               {"From layer"},
               {"Also called"}});
  for (const LayerTensor& tensor : tensors) {
    const std::string layer = tensor.layer ? description.layers[*tensor.layer].name : "";
    table.add_row({tensor.name, cli::json_of(tensor).value("type", "?"), to_string(tensor.shape),
                   scale_of(tensor), zero_point_of(tensor), tensor.is_fused ? layer + " (fused)" : layer,
                   some_of(tensor.source_names)});
  }
  return table.to_string();
}

void add_share(Table& table, const std::string& name, int64_t bytes, int64_t total,
               const std::string& note = {}) {
  table.add_row(
      {name, format_exact(bytes), fmt::format("{:.1f}%", total > 0 ? 100.0 * bytes / total : 0), note});
}

std::string file_table(const FileUsage& file, bool by_layer) {
  Table table({{"File"}, {"Bytes", Table::kRight}, {"Share", Table::kRight}});
  for (const FileUsage::Part& part : file.parts) {
    add_share(table, part.name, part.bytes, file.bytes);
    if (part.name != "weights") continue;
    const auto layer_and_type = [](const WeightInfo& weight) {
      return fmt::format("{} ({})", weight.layer.empty() ? weight.name : weight.layer,
                         to_string(weight.type));
    };
    for (const FileUsage::Part& sum : by_layer ? sum_weights(file, layer_and_type) : weights_by_type(file))
      add_share(table, "  " + sum.name, sum.bytes, file.bytes);
  }
  add_share(table, "total", file.bytes, file.bytes);
  return table.to_string();
}

std::string arena_table(const Description& description) {
  const ArenaUsage& arena = description.arena;
  const int64_t total = description.arena_bytes;
  Table table({{"Arena"}, {"Bytes", Table::kRight}, {"Share", Table::kRight}, {""}});
  add_share(table, "tensors at the peak", arena.peak_bytes, total,
            "while " + description.layers[arena.peak_layer].name + " runs");
  add_share(table, "alignment", arena.alignment_bytes, total);
  add_share(table, "fragmentation", arena.fragmentation_bytes, total);
  add_share(table, "total", total, total, plural(std::ssize(arena.buffers), "buffer"));
  return table.to_string();
}

std::string buffers_table(const ArenaUsage& arena) {
  Table table({{"Offset", Table::kRight}, {"Bytes", Table::kRight}, {"Layers"}, {"Tensors"}});
  for (const ArenaUsage::Buffer& buffer : arena.buffers) {
    table.add_row({format_exact(buffer.offset), format_exact(buffer.bytes),
                   fmt::format("{} to {}", buffer.first_layer, buffer.last_layer), some_of(buffer.tensors)});
  }
  return table.to_string();
}

std::string memory_tables(const Description& description, bool in_detail) {
  std::string text = file_table(description.file, in_detail);
  if (description.arena.buffers.empty()) return text;
  if (in_detail) text += '\n' + buffers_table(description.arena);
  return text + '\n' + arena_table(description);
}

/// Such as " (4.0% fp16, 96.0% int8)", unless all are alike.
std::string shares_by_precision(const Description& description, int64_t multiply_adds) {
  const std::map<std::string, int64_t> sums = multiply_adds_by_precision(description);
  if (sums.size() < 2 && !sums.contains("int8")) return "";
  std::string text;
  for (const auto& [precision, sum] : sums)
    text += fmt::format("{}{:.1f}% {}", text.empty() ? " (" : ", ", 100.0 * sum / multiply_adds, precision);
  return text + ')';
}

std::string totals(const Description& description) {
  int64_t multiply_adds = 0;
  int64_t weight_bytes = 0;
  for (const LayerInfo& layer : description.layers) {
    multiply_adds += layer.multiply_adds;
    weight_bytes += layer.weight_bytes;
  }
  std::string text = fmt::format("{}, {} multiply-adds{}, {} of weights",
                                 plural(std::ssize(description.layers), "layer"), format_count(multiply_adds),
                                 shares_by_precision(description, multiply_adds), format_bytes(weight_bytes));
  if (is_of_engine(description))
    text += fmt::format(", {} of working memory", format_bytes(description.arena_bytes));
  if (description.workspace_bytes > 0)
    text += fmt::format(", {} of workspace", format_bytes(description.workspace_bytes));
  return text + '\n';
}

/// A row for each setting; nested ones are named as "outer.inner".
void add_settings(Table& table, const std::string& prefix, const Json& settings) {
  for (const auto& [key, value] : settings.items()) {
    if (value.is_object() && !value.empty()) {
      add_settings(table, prefix + key + '.', value);
    } else {
      table.add_row({prefix + key, value.is_string() ? value.get<std::string>() : to_line(value)});
    }
  }
}

std::string text_of(const Description& description) {
  std::string text = layers_table(description.layers) + '\n';
  if (is_of_engine(description)) {
    Table recipe({{"Recipe"}, {""}});
    add_settings(recipe, "", Json::parse(description.recipe));
    text += memory_tables(description, false) + '\n' + recipe.to_string() + '\n';
  }
  return text + inputs_and_outputs_table(description.inputs, description.outputs) + '\n' +
         totals(description);
}

class InspectCommand : public Command {
 public:
  Usage usage() override {
    return {"inspect",
            "Show the layers, shapes, memory and recipe of a model or an engine",
            {model_or_engine_argument(files_),
             recorded(weights_argument(files_), model_arguments_),
             recorded(key_flag(files_), model_arguments_),
             recorded(shape_flag(options_), model_arguments_),
             recorded(max_batch_flag(options_), model_arguments_),
             recorded(output_flag(options_), model_arguments_),
             {"--tensor", "NAME", "Show only this tensor, or this layer's result",
              [this](const std::string& name) { tensor_names_.push_back(name); }, false, Values::kRepeated},
             {"--memory", "", "Show only an engine's file and arena, by layer and by buffer",
              read_switch(memory_)},
             {"--html", "FILE", "Write a page with the graph and the tables instead", read_path(page_)},
             json_flag(json_)},
            {"kiln inspect model.engine", "kiln inspect yolov4.cfg --shape 1x3x544x960 --tensor conv_138",
             "kiln inspect model.engine --html model.html"}};
  }

  ExitStatus run() override {
    if (memory_ && !tensor_names_.empty()) fail(Fault::kCaller, "give either --tensor or --memory");
    if (!page_.empty()) require_writable_file(page_, {files_.model, files_.weights});
    const Description description = describe();
    if (!page_.empty()) write_file(page_, html_page(description, files_.model.filename().string()));

    if (!tensor_names_.empty()) {
      print_tensors(description);
    } else if (memory_) {
      print_memory(description);
    } else if (json_) {
      print_json(json_of(description));
    } else {
      print(page_.empty() ? text_of(description)
                          : fmt::format("Wrote {}: {}", printable(page_.string()), totals(description)));
    }
    return kSuccess;
  }

 private:
  Description describe() const {
    if (is_engine_file(files_.model))
      return load_in_place_of_model(files_.model, model_arguments_).describe();
    if (memory_)
      fail(Fault::kCaller, "--memory is for an engine; `kiln build` makes one from {}",
           files_.model.string());
    return describe_model(files_, options_);
  }

  void print_tensors(const Description& description) const {
    std::vector<LayerTensor> tensors;
    for (const std::string& name : tensor_names_)
      tensors.push_back(description.tensors[description.tensor_index(name)]);
    if (!json_) return print(tensors_table(description, tensors));
    Json list = Json::array();
    for (const LayerTensor& tensor : tensors) list.push_back(json_with_origin(tensor));
    print_json({{"tensors", list}});
  }

  void print_memory(const Description& description) const {
    if (!json_) return print(memory_tables(description, true));
    Json object;
    add_memory(object, description);
    print_json(object);
  }

  ModelFiles files_;
  BuildOptions options_;
  std::vector<std::string> model_arguments_;
  std::vector<std::string> tensor_names_;
  std::filesystem::path page_;
  bool memory_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_inspect_command() { return std::make_unique<InspectCommand>(); }

}  // namespace kiln::cli
