// kiln detect: the objects in pictures, as text, JSON or annotated copies.
#include "kiln/detect.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <future>
#include <optional>
#include <thread>

#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/data_flags.h"
#include "cli/destination.h"
#include "cli/results.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

Json json_of(const fs::path& file, const std::vector<Detection>& objects) {
  Json list = Json::array();
  for (const auto& [class_id, score, box, label] : objects) {
    list.push_back(
        {{"class", class_id},
         {"label", label},
         {"score", as_written(score)},
         {"box", {as_written(box.x1), as_written(box.y1), as_written(box.x2), as_written(box.y2)}}});
  }
  return {{"file", file.string()}, {"objects", std::move(list)}};
}

std::string text_of(const fs::path& file, const std::vector<Detection>& objects) {
  std::string text = fmt::format("{}: {}\n", printable(file.string()), plural(std::ssize(objects), "object"));
  for (const auto& [class_id, score, box, label] : objects) {
    text += fmt::format("  {:<16} {:.2f}  [{}, {}, {}, {}]\n", printable(label), score, std::lround(box.x1),
                        std::lround(box.y1), std::lround(box.x2), std::lround(box.y2));
  }
  return text;
}

/// Pictures to hold at once: whole batches, and enough to read and write them on several cores.
size_t group_size(size_t batch, int threads) {
  constexpr size_t kMostReaders = 16;
  const size_t readers =
      std::clamp<size_t>(threads > 0 ? threads : std::thread::hardware_concurrency(), 1, kMostReaders);
  return (readers + batch - 1) / batch * batch;
}

struct Pictures {
  std::vector<fs::path> files;
  std::vector<Image> images;
};

/// Reports and leaves out those that cannot be read, so that one bad file does not cost a whole run.
Pictures load_pictures(std::span<const fs::path> files) {
  std::vector<std::future<Image>> loading;
  for (const fs::path& file : files) loading.push_back(std::async(load_image, file));
  Pictures pictures;
  for (size_t i = 0; i < files.size(); ++i) {
    try {
      pictures.images.push_back(loading[i].get());
      pictures.files.push_back(files[i]);
    } catch (const Error& error) {
      report("error", error.what());
    }
  }
  return pictures;
}

/// Each keeps its name and format, unless that name is taken.
void save_annotated(Pictures& pictures, const std::vector<std::vector<Detection>>& objects,
                    OutputFolder& folder) {
  std::vector<std::future<void>> saving;
  for (size_t i = 0; i < objects.size(); ++i) {
    const fs::path& file = pictures.files[i];
    const fs::path name = has_image_extension(file) ? file.filename() : file.filename() += ".png";
    const fs::path path = folder.claim(name.stem().string(), name.extension().string());
    if (path.filename() != name) {
      report("note", fmt::format("{} is saved as {}, since its name is taken", file.string(), path.string()));
    }
    saving.push_back(std::async([&image = pictures.images[i], &found = objects[i], path] {
      draw_detections(image, found);
      save_image(path, image);
    }));
  }
  for (std::future<void>& picture : saving) picture.get();
}

class DetectCommand : public Command {
 public:
  Usage usage() override {
    Argument model = model_or_engine_argument(files_);
    model.help = "A Darknet YOLO cfg, or an engine that was built from one";
    Usage usage = {
        "detect",
        "Find objects in JPEG and PNG pictures",
        {model,
         recorded(weights_argument(files_), model_arguments_),
         {.name = "--data",
          .placeholder = "IMAGES",
          .help = "Pictures, or folders of them",
          .read = [this](const std::string& word) { read_path(data_.emplace_back())(word); },
          .required = true,
          .values = Values::kList},
         {"--threshold", "T", "Keep objects that score more than this (default: 0.25)",
          read_fraction(detector_.threshold)},
         {"--nms", "IOU", "Drop a box that overlaps a better one by more than this (default: 0.45)",
          read_fraction(detector_.nms_iou)},
         {"--no-clip", "", "Let boxes pass the picture's edges",
          [this](const std::string&) { detector_.clip = false; }},
         {"--labels", "FILE", "Class names, one to a line (default: the .names file beside the cfg)",
          read_path(labels_)},
         {"--save", "DIR", "Write the pictures there, with labelled boxes", read_path(folder_)},
         device_flag(detector_.context.device),
         threads_flag(detector_.context),
         recorded(precision_flag(build_), model_arguments_),
         recorded(calib_flag(build_), model_arguments_),
         recorded(max_batch_flag(build_), model_arguments_),
         recorded(shape_flag(build_), model_arguments_),
         json_flag(json_)},
        {"kiln detect yolov4.cfg yolov4.weights --data photos --save annotated",
         "kiln detect yolov4.engine --data street.jpg --threshold 0.5 --json"}};
    return with_preprocessing_flags(std::move(usage), detector_.preprocessing);
  }

  ExitStatus run() override {
    // What is quick to check comes before the build.
    const std::vector<fs::path> files = list_data();
    std::optional<OutputFolder> folder = open_folder(files);
    if (!labels_.empty()) detector_.labels = load_labels(labels_);
    const Engine engine = obtain_engine();
    Detector detector = make_detector(engine);

    const auto start = std::chrono::steady_clock::now();
    const size_t group = group_size(engine.max_batch(), detector_.context.threads);
    for (size_t first = 0; first < files.size(); first += group) {
      show_progress("detecting", first, std::ssize(files));
      Pictures pictures =
          load_pictures(std::span(files).subspan(first, std::min(group, files.size() - first)));
      const std::vector<std::vector<Detection>> objects = detector.detect(pictures.images);
      if (folder) save_annotated(pictures, objects, *folder);
      for (size_t i = 0; i < objects.size(); ++i) add_result(pictures.files[i], objects[i]);
    }
    show_progress("detecting", std::ssize(files), std::ssize(files));
    finish(std::ssize(files), detector.device_name(), std::chrono::steady_clock::now() - start);
    return picture_count_ == files.size() ? kSuccess : kFailure;
  }

 private:
  std::vector<fs::path> list_data() const {
    std::vector<fs::path> files;
    for (const fs::path& path : data_) std::ranges::move(list_images(path), std::back_inserter(files));
    return files;
  }

  std::optional<OutputFolder> open_folder(const std::vector<fs::path>& originals) const {
    if (folder_.empty()) return std::nullopt;
    OutputFolder folder(folder_);
    for (const fs::path& file : originals) folder.protect(file);
    return folder;
  }

  Engine obtain_engine() {
    if (is_engine_file(files_.model)) return load_in_place_of_model(files_.model, model_arguments_);
    build_.device = detector_.context.device;
    if (build_.device.starts_with("sm_"))
      fail(Fault::kCaller, "'{}' is not a device to run on; use auto, cpu, cuda or cuda:N", build_.device);
    return build_engine(files_, build_);
  }

  Detector make_detector(const Engine& engine) const {
    try {
      return Detector(engine, detector_);
    } catch (const Error& error) {
      if (error.fault() != Fault::kInput) throw;
      fail(Fault::kInput, "{}: {}", files_.model.string(), error.what());
    }
  }

  void add_result(const fs::path& file, const std::vector<Detection>& objects) {
    if (json_) {
      json_items_ += (json_items_.empty() ? "\n  " : ",\n  ") + to_line(json_of(file, objects));
    } else {
      print(text_of(file, objects));
    }
    ++picture_count_;
    object_count_ += std::ssize(objects);
  }

  /// JSON waits until here, so that a run that is cut short prints no half of a document.
  void finish(int64_t file_count, const std::string& device, std::chrono::duration<double> elapsed) const {
    if (picture_count_ == 0) return;
    if (json_) {
      print('[' + json_items_ + "\n]\n");
    } else {
      print(fmt::format("\nFound {} in {} in {:.2f} s, on {}\n", plural(object_count_, "object"),
                        plural(picture_count_, "picture"), elapsed.count(), device));
    }
    if (picture_count_ < file_count) {
      report("warning", fmt::format("{} of {} could not be read", file_count - picture_count_,
                                    plural(file_count, "picture")));
    }
  }

  ModelFiles files_;
  BuildOptions build_;
  DetectorOptions detector_;
  std::vector<std::string> model_arguments_;
  std::vector<fs::path> data_;
  fs::path labels_;
  fs::path folder_;
  bool json_ = false;

  std::string json_items_;
  int64_t picture_count_ = 0;
  int64_t object_count_ = 0;
};

}  // namespace

std::unique_ptr<Command> make_detect_command() { return std::make_unique<DetectCommand>(); }

}  // namespace kiln::cli
