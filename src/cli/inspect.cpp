// kiln inspect: what is inside a model or an engine.
#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/results.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

bool is_of_engine(const Description& description) { return !description.recipe.empty(); }

Json json_of(const Description& description) {
  Json object = {{"inputs", cli::json_of(description.inputs)},
                 {"outputs", cli::json_of(description.outputs)},
                 {"layers", Json::array()}};
  for (const LayerInfo& layer : description.layers) object["layers"].push_back(cli::json_of(layer));
  if (is_of_engine(description)) {
    object["arena_bytes"] = description.arena_bytes;
    object["recipe"] = Json::parse(description.recipe);
  }
  return object;
}

std::string layers_table(const std::vector<LayerInfo>& layers) {
  Table table({{"Layer"},
               {"Operation"},
               {"Shape"},
               {"Precision"},
               {"Tactic"},
               {"Multiply-adds", Table::kRight},
               {"Weights", Table::kRight}});
  for (const LayerInfo& layer : layers) {
    table.add_row({layer.name, layer.operation, to_string(layer.shape), layer.precision, layer.tactic,
                   layer.multiply_adds > 0 ? format_count(layer.multiply_adds) : "",
                   layer.weight_bytes > 0 ? format_bytes(layer.weight_bytes) : ""});
  }
  return table.to_string();
}

std::string totals(const Description& description) {
  int64_t multiply_adds = 0;
  int64_t weight_bytes = 0;
  for (const LayerInfo& layer : description.layers) {
    multiply_adds += layer.multiply_adds;
    weight_bytes += layer.weight_bytes;
  }
  std::string text =
      fmt::format("{}, {} multiply-adds, {} of weights", plural(std::ssize(description.layers), "layer"),
                  format_count(multiply_adds), format_bytes(weight_bytes));
  if (is_of_engine(description))
    text += fmt::format(", {} of working memory", format_bytes(description.arena_bytes));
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
    text += recipe.to_string() + '\n';
  }
  return text + inputs_and_outputs_table(description.inputs, description.outputs) + '\n' +
         totals(description);
}

class InspectCommand : public Command {
 public:
  Usage usage() override {
    return {"inspect",
            "Show the layers, shapes and recipe of a model or an engine",
            {model_or_engine_argument(files_), recorded(weights_argument(files_), model_arguments_),
             recorded(key_flag(files_), model_arguments_), recorded(shape_flag(options_), model_arguments_),
             recorded(max_batch_flag(options_), model_arguments_),
             recorded(output_flag(options_), model_arguments_), json_flag(json_)},
            {"kiln inspect model.engine", "kiln inspect yolov4.cfg --shape 1x3x544x960"}};
  }

  ExitStatus run() override {
    const Description description = is_engine_file(files_.model)
                                        ? load_in_place_of_model(files_.model, model_arguments_).describe()
                                        : describe_model(files_, options_);
    json_ ? print_json(json_of(description)) : print(text_of(description));
    return kSuccess;
  }

 private:
  ModelFiles files_;
  BuildOptions options_;
  std::vector<std::string> model_arguments_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_inspect_command() { return std::make_unique<InspectCommand>(); }

}  // namespace kiln::cli
