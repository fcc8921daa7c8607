// kiln verify: an engine against the reference code, layer by layer.
#include "kiln/verify.h"

#include <algorithm>
#include <cctype>
#include <limits>

#include "cli/arguments.h"
#include "cli/config_flag.h"
#include "cli/console.h"
#include "cli/data_flags.h"
#include "cli/inputs.h"
#include "cli/results.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

std::string format_error(std::optional<double> error) {
  if (!error) return "-";
  return *error == 0 ? "0" : fmt::format("{:.1e}", *error);
}

std::string format_share(std::optional<double> share) {
  if (!share) return "";
  return *share == 0 ? "0" : *share < 1e-4 ? "<0.01%" : fmt::format("{:.2f}%", 100 * *share);
}

/// JSON has no infinity, so the largest number stands for it.
Json json_of_error(std::optional<double> error) {
  return error ? Json(std::min(*error, std::numeric_limits<double>::max())) : Json();
}

/// As one word that a shell takes literally.
std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-./:=").find(static_cast<char>(c)) != std::string::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

std::vector<std::string> fix_arguments(const std::map<std::string, Precision>& fix) {
  std::vector<std::string> arguments;
  for (const auto& [layer, precision] : fix) {
    arguments.emplace_back("--layer-precision");
    arguments.push_back(layer + (precision == Precision::kFp32 ? "=fp32" : "=fp16"));
  }
  return arguments;
}

std::string as_command_line(const std::map<std::string, Precision>& fix) {
  std::string text;
  for (const std::string& word : fix_arguments(fix))
    text += (text.empty() ? "" : " ") + printable(shell_word(word));
  return text;
}

std::map<std::string, Precision> fix_of(const CostlyLayer& layer) {
  if (!layer.fix) return {};
  return {{layer.name, *layer.fix}};
}

Json json_of(const Verification& result) {
  Json layers = Json::array();
  for (const LayerCheck& layer : result.layers) {
    layers.push_back({{"name", layer.name},
                      {"operation", layer.operation},
                      {"precision", layer.precision},
                      {"tactic", layer.tactic},
                      {"verdict", to_string(layer.verdict)},
                      {"own_error", json_of_error(layer.own_error)},
                      {"total_error", json_of_error(layer.total_error)},
                      {"largest", layer.largest},
                      {"own_steps", json_of_error(layer.own_steps)},
                      {"saturated", json_of_error(layer.saturated)},
                      {"int8_error", json_of_error(layer.int8_error)}});
  }
  Json outputs = Json::array();
  for (const OutputCheck& output : result.outputs) {
    outputs.push_back({{"name", output.name},
                       {"error", json_of_error(output.error)},
                       {"mean_error", json_of_error(output.mean_error)},
                       {"worst_sample", output.worst_sample.empty() ? Json() : Json(output.worst_sample)},
                       {"agreement", json_of_error(output.agreement)}});
  }
  Json costly = Json::array();
  for (const CostlyLayer& layer : result.costly_layers) {
    costly.push_back(
        {{"name", layer.name}, {"error", json_of_error(layer.error)}, {"fix", fix_arguments(fix_of(layer))}});
  }
  Json finding;
  if (result.finding) {
    finding = {{"verdict", to_string(result.finding->verdict)},
               {"layer", result.finding->layer},
               {"message", result.finding->message},
               {"fix", fix_arguments(result.finding->fix)}};
  }
  return {{"passed", !result.finding},
          {"finding", finding},
          {"device", result.device},
          {"tolerance", result.tolerance},
          {"output_tolerance", result.output_tolerance},
          {"notes", result.notes},
          {"data_samples", result.data_samples},
          {"outputs", outputs},
          {"costly_layers", costly},
          {"layers", layers}};
}

std::string loss_tables(const Verification& result) {
  Table outputs({{"Output"},
                 {"Mean error", Table::kRight},
                 {"Worst error", Table::kRight},
                 {"Same answer", Table::kRight},
                 {"Worst sample"}});
  for (const OutputCheck& output : result.outputs) {
    outputs.add_row({output.name, format_error(output.mean_error), format_error(output.error),
                     output.agreement ? fmt::format("{:.1f}%", 100 * *output.agreement) : "",
                     output.worst_sample});
  }
  std::string text =
      fmt::format("Against FP32 on {}:\n{}", plural(result.data_samples, "sample"), outputs.to_string());
  if (result.costly_layers.empty()) return text;
  Table layers({{"Adds most error"}, {"Error", Table::kRight}, {"To keep it in floating point"}});
  for (const CostlyLayer& layer : result.costly_layers)
    layers.add_row({layer.name, format_error(layer.error), as_command_line(fix_of(layer))});
  return text + '\n' + layers.to_string();
}

std::string tables_of(const Verification& result) {
  Table layers({{"Layer"},
                {"Operation"},
                {"Precision"},
                {"Largest", Table::kRight},
                {"Own error", Table::kRight},
                {"Steps", Table::kRight},
                {"Saturated", Table::kRight},
                {"INT8 error", Table::kRight},
                {"Total error", Table::kRight},
                {"Verdict"}});
  for (const LayerCheck& layer : result.layers) {
    layers.add_row({layer.name, layer.operation, layer.precision, fmt::format("{:.3g}", layer.largest),
                    format_error(layer.own_error),
                    layer.own_steps ? fmt::format("{:.2f}", *layer.own_steps) : "",
                    format_share(layer.saturated), layer.int8_error ? format_error(layer.int8_error) : "",
                    format_error(layer.total_error),
                    layer.verdict == Verdict::kOk ? "" : std::string(to_string(layer.verdict))});
  }
  if (result.data_samples > 0) return fmt::format("{}\n{}\n", layers.to_string(), loss_tables(result));
  Table outputs({{"Output"}, {"Total error", Table::kRight}});
  for (const OutputCheck& output : result.outputs) outputs.add_row({output.name, format_error(output.error)});
  return fmt::format("{}\n{}\n", layers.to_string(), outputs.to_string());
}

std::string limits_of(const Verification& result) {
  const std::string layers =
      fmt::format("{} within {:g}", plural(std::ssize(result.layers), "layer"), result.tolerance);
  const auto writes_int8 = [](const LayerCheck& layer) { return layer.own_steps.has_value(); };
  if (std::ranges::any_of(result.layers, writes_int8)) return layers + " or one INT8 step";
  return fmt::format("{}, and the outputs within {:g}", layers, result.output_tolerance);
}

std::string conclusion_of(const Verification& result) {
  std::string text;
  for (const std::string& note : result.notes) text += fmt::format("Note: {}.\n", printable(note));
  if (!result.finding) return text + fmt::format("\nPassed on {}: {}.\n", result.device, limits_of(result));
  text += fmt::format("\nFailed on {}: {}.\n", result.device, printable(result.finding->message));
  if (result.finding->fix.empty()) return text;
  text += result.finding->verdict == Verdict::kDrifts ? "Try building it with:" : "Build it again with:";
  return text + " " + as_command_line(result.finding->fix) + "\n";
}

class VerifyCommand : public Command {
 public:
  Usage usage() override {
    Argument weights = weights_argument(files_);
    weights.help = "With --model: the weights of a Darknet cfg or a Caffe prototxt";
    Argument input = input_flag(inputs_);
    input.help = "An input's data (default: seeded random numbers)";
    const auto read_tolerance = [this](const std::string& word) {
      read_number(options_.tolerance.emplace(), 0, 1)(word);
    };
    Argument data = data_flag(options_.data);
    data.help = "Show the loss against FP32 on these pictures, .npy files, folders of them, or videos";
    Usage usage = {
        "verify",
        "Check an engine against the FP32 reference code, layer by layer",
        {config_.unless_given(engine_argument(engine_path_)),
         config_.flag(
             "Take the pre-processing, and the engine and model unless given, from this nvinfer config"),
         {"--model", "MODEL", "Check against this model and its own weights", read_path(files_.model)},
         weights,
         config_.unless_given(key_flag(files_)),
         input,
         data,
         {"--tolerance", "T", "The relative error that a layer may add (default: by precision)",
          read_tolerance},
         device_flag(options_.context.device),
         threads_flag(options_.context),
         json_flag(json_)},
        {"kiln verify model.engine", "kiln verify model.engine --model model.onnx --input x.npy",
         "kiln verify yolov4.engine --model yolov4.cfg yolov4.weights",
         "kiln verify int8.engine --model model.onnx --data photos --resize letterbox",
         "kiln verify --config detector.txt --data street.mp4"}};
    return with_preprocessing_flags(std::move(usage), options_.data.preprocessing);
  }

  ExitStatus run() override {
    if (files_.model.empty() && !files_.weights.empty()) {
      fail(Fault::kCaller, "'{0}' follows the engine; to check against a model, write --model {0}",
           files_.weights.string());
    }
    require_data_for_preprocessing(options_.data);
    const std::optional<Config> config = config_.load(options_.data.preprocessing);
    if (config) adopt(*config);
    const Engine engine = engine_path_.empty() ? engine_of(*config) : Engine::load(engine_path_);
    if (!files_.model.empty()) options_.model = files_;
    if (!inputs_.empty()) options_.inputs = load_inputs(inputs_, engine.inputs());
    const Verification result = verify_engine(engine, options_);
    if (json_) {
      print_json(json_of(result));
    } else {
      print(tables_of(result) + conclusion_of(result));
    }
    return result.finding ? kFailure : kSuccess;
  }

 private:
  void adopt(const Config& config) {
    if (!options_.data.sources.empty()) options_.data.preprocessing = config.preprocessing();
    if (files_.model.empty()) files_ = config_.model_files(config, files_.key);
  }

  Engine engine_of(const Config& config) const {
    const std::string& device = options_.context.device;
    return obtain_engine(config, device == ContextOptions().device ? "" : device);
  }

  ConfigFlag config_;
  std::filesystem::path engine_path_;
  ModelFiles files_;
  std::vector<std::string> inputs_;
  VerifyOptions options_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_verify_command() { return std::make_unique<VerifyCommand>(); }

}  // namespace kiln::cli
