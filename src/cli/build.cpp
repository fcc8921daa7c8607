// kiln build: a model becomes an engine file.
#include "kiln/build.h"

#include <chrono>

#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/destination.h"
#include "cli/results.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

class BuildCommand : public Command {
 public:
  Usage usage() override {
    Argument device = device_flag(options_.device);
    device.help = "auto (default), cpu, cuda, cuda:N, or a kind of GPU such as sm_90";
    return {"build",
            "Turn a model into an engine file",
            {{"MODEL", "", "An ONNX, UFF or .etlt file, a Darknet cfg or a Caffe prototxt",
              read_path(files_.model), true},
             weights_argument(files_),
             {"-o", "ENGINE", "The engine file to write", read_path(engine_path_), true},
             key_flag(files_),
             device,
             precision_flag(options_),
             layer_precision_flag(options_),
             max_batch_flag(options_),
             shape_flag(options_),
             output_flag(options_),
             io_flag(options_),
             {"--tune", "", "Time the tactics on the device, instead of estimating them",
              read_switch(options_.tune)},
             {"--timing-cache", "FILE", "Take timed tactics from this file; --tune adds to it",
              read_path(options_.timing_cache)},
             workspace_flag(options_),
             {"--random-weights", "", "Make up the weights of a cfg or prototxt, for timing",
              read_switch(options_.random_weights)},
             json_flag(json_)},
            {"kiln build model.onnx -o model.engine --precision fp16 --batch 8",
             "kiln build yolov4.cfg yolov4.weights -o yolov4.engine --shape 1x3x544x960",
             "kiln build resnet10.prototxt resnet10.caffemodel -o resnet10.engine",
             "kiln build dashcamnet.etlt --key tlt_encode -o dashcamnet.engine"}};
  }

  ExitStatus run() override {
    check_destination();
    const auto start = std::chrono::steady_clock::now();
    const Engine engine = build_engine(files_, options_);
    engine.save(engine_path_);
    print_summary(engine, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    return kSuccess;
  }

 private:
  void check_destination() const {
    for (const fs::path& source : {files_.model, files_.weights}) {
      std::error_code missing;
      if (fs::equivalent(source, engine_path_, missing)) {
        fail(Fault::kCaller, "-o '{}': the engine would overwrite {}, which it is built from",
             engine_path_.string(), source.string());
      }
    }
    require_writable_file(engine_path_);
  }

  void print_summary(const Engine& engine, double seconds) const {
    const Description description = engine.describe();
    const uintmax_t bytes = fs::is_regular_file(engine_path_) ? fs::file_size(engine_path_) : 0;
    if (json_) {
      return print_json({{"engine", engine_path_.string()},
                         {"bytes", bytes},
                         {"seconds", seconds},
                         {"inputs", json_of(description.inputs)},
                         {"outputs", json_of(description.outputs)},
                         {"recipe", Json::parse(description.recipe)}});
    }
    print(fmt::format("Built {} in {:.2f} s: {}, {}\n\n{}", printable(engine_path_.string()), seconds,
                      plural(std::ssize(description.layers), "layer"), format_bytes(bytes),
                      inputs_and_outputs_table(description.inputs, description.outputs)));
  }

  ModelFiles files_;
  BuildOptions options_;
  fs::path engine_path_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_build_command() { return std::make_unique<BuildCommand>(); }

}  // namespace kiln::cli
