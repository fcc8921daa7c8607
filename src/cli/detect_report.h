// What `kiln detect` prints.
#pragma once

#include <chrono>
#include <cstdio>

#include "kiln/detect.h"
#include "kiln/video.h"

namespace kiln::cli {

/// Text is printed as it comes. JSON waits for finish(), so that a run that is cut short prints no half of a
/// document.
class DetectReport {
 public:
  DetectReport(int64_t file_count, bool is_json) : file_count_(file_count), is_json_(is_json) {}

  void add_picture(const std::filesystem::path& file, const std::vector<Detection>& objects);
  void add_frame(const std::filesystem::path& file, const VideoFrame& frame,
                 const std::vector<Detection>& objects);
  /// For a file that could not be read.
  void add_failure(const Error& error);
  void finish(const std::string& device);

  bool has_failures() const { return failure_count_ > 0; }

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  void add_json(const std::string& item);
  void print_json();

  int64_t file_count_;
  bool is_json_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  /// The JSON's start, once it is too long to keep in memory, and its rest.
  std::unique_ptr<std::FILE, Close> spilled_json_;
  std::string json_;
  int64_t picture_count_ = 0;
  int64_t frame_count_ = 0;
  int64_t object_count_ = 0;
  int64_t failure_count_ = 0;
};

}  // namespace kiln::cli
