#include "cli/detect_report.h"

#include <cerrno>
#include <cmath>
#include <system_error>

#include "cli/console.h"
#include "cli/results.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kJsonBytesInMemory = 1 << 20;

[[noreturn]] void fail_to_spill() {
  fail(Fault::kSystem, "cannot keep the results in a temporary file: {}",
       std::generic_category().message(errno));
}

/// Row by row, the lengths of the runs outside and inside the object by turns.
Json json_of(const Mask& mask) {
  std::vector<int64_t> runs = {0};
  for (const float value : mask.values) {
    const bool is_inside = runs.size() % 2 == 0;
    if ((value > 0.5F) != is_inside) runs.push_back(0);
    ++runs.back();
  }
  return {{"width", mask.width}, {"height", mask.height}, {"runs", runs}};
}

Json json_of(const std::vector<Detection>& objects) {
  Json list = Json::array();
  for (const auto& [class_id, score, box, label, mask] : objects) {
    list.push_back(
        {{"class", class_id},
         {"label", label},
         {"score", as_written(score)},
         {"box", {as_written(box.x1), as_written(box.y1), as_written(box.x2), as_written(box.y2)}}});
    if (mask) list.back()["mask"] = json_of(*mask);
  }
  return list;
}

std::string text_of(const std::string& heading, const std::vector<Detection>& objects) {
  std::string text = fmt::format("{}: {}\n", printable(heading), plural(std::ssize(objects), "object"));
  for (const auto& [class_id, score, box, label, mask] : objects) {
    text += fmt::format("  {:<16} {:.2f}  [{}, {}, {}, {}]{}\n", printable(label), score, std::lround(box.x1),
                        std::lround(box.y1), std::lround(box.x2), std::lround(box.y2),
                        mask ? fmt::format("  {}x{} mask", mask->width, mask->height) : "");
  }
  return text;
}

}  // namespace

void DetectReport::add_picture(const fs::path& file, const std::vector<Detection>& objects) {
  if (is_json_) {
    add_json(to_line({{"file", file.string()}, {"objects", json_of(objects)}}));
  } else {
    print(text_of(file.string(), objects));
  }
  ++picture_count_;
  object_count_ += std::ssize(objects);
}

void DetectReport::add_frame(const fs::path& file, const VideoFrame& frame,
                             const std::vector<Detection>& objects) {
  if (is_json_) {
    add_json(to_line({{"file", file.string()},
                      {"frame", frame.index},
                      {"time", frame.time},
                      {"objects", json_of(objects)}}));
  } else {
    print(text_of(fmt::format("{}, frame {} at {:.3f} s", file.string(), frame.index, frame.time), objects));
  }
  ++frame_count_;
  object_count_ += std::ssize(objects);
}

void DetectReport::add_failure(const Error& error) {
  report("error", error.what());
  ++failure_count_;
}

void DetectReport::finish(const std::string& device) {
  if (picture_count_ + frame_count_ == 0) return;
  if (is_json_) {
    print_json();
  } else {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
    const std::string pictures = picture_count_ > 0 ? plural(picture_count_, "picture") : "";
    const std::string frames = frame_count_ > 0 ? plural(frame_count_, "frame") : "";
    print(fmt::format("\nFound {} in {}{}{} in {:.2f} s, on {}\n", plural(object_count_, "object"), pictures,
                      pictures.empty() || frames.empty() ? "" : " and ", frames, elapsed.count(), device));
  }
  if (!has_failures()) return;
  report("warning", fmt::format("{} of {} could not be read", failure_count_,
                                plural(file_count_, frame_count_ > 0 ? "file" : "picture")));
}

void DetectReport::add_json(const std::string& item) {
  json_ += (picture_count_ + frame_count_ == 0 ? "[\n  " : ",\n  ") + item;
  if (json_.size() < kJsonBytesInMemory) return;
  if (!spilled_json_) spilled_json_.reset(std::tmpfile());
  if (!spilled_json_ || std::fwrite(json_.data(), json_.size(), 1, spilled_json_.get()) != 1) fail_to_spill();
  json_.clear();
}

void DetectReport::print_json() {
  if (std::FILE* file = spilled_json_.get()) {
    if (std::fseek(file, 0, SEEK_SET) != 0) fail_to_spill();
    std::string piece(kJsonBytesInMemory, '\0');
    while (std::feof(file) == 0) {
      const size_t size = std::fread(piece.data(), 1, piece.size(), file);
      if (std::ferror(file) != 0) fail_to_spill();
      print({piece.data(), size});
    }
  }
  print(json_ + "\n]\n");
}

}  // namespace kiln::cli
