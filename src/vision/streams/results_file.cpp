#include "vision/streams/results_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <nlohmann/json.hpp>
#include <system_error>

#include "base/error.h"

namespace kiln {
namespace {

using Json = nlohmann::ordered_json;

[[noreturn]] void fail_to_write(const std::filesystem::path& path) {
  const std::string reason = std::generic_category().message(errno);
  fail(Fault::kSystem, "{}: cannot write the results: {}", path.string(), reason);
}

/// Without the digits that widening a float makes up.
double rounded(float value) { return std::round(value * 1e4) / 1e4; }

Json corners(const Box& box) { return {rounded(box.x1), rounded(box.y1), rounded(box.x2), rounded(box.y2)}; }

template <class Result>
Json describe(const Result& result, const RegionFindings& region) {
  Json json = {{"class", result.class_id}, {"label", result.label}, {"score", rounded(result.score)}};
  if (region.parent) {
    json["parent"] = *region.parent;
    json["parent_box"] = corners(region.parent_box);
  }
  return json;
}

void refuse_if_read(const std::filesystem::path& path, const InferConfig& config) {
  const EngineSettings& engine = config.engine;
  for (const std::filesystem::path& input :
       {config.path, engine.files.model, engine.files.weights, engine.engine_file, engine.calibration_table,
        config.preprocessing.mean_file, config.results.label_file, config.results.parser_library}) {
    std::error_code error;
    if (std::filesystem::equivalent(path, input, error)) {
      fail("{}: results-file would overwrite a file that the element reads", path.string());
    }
  }
}

/// Standard output or error, if the path leads to one.
std::optional<int> standard_stream_at(const std::filesystem::path& path) {
  struct stat named = {};
  if (::stat(path.c_str(), &named) != 0) return std::nullopt;
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat opened = {};
    if (::fstat(stream, &opened) == 0 && opened.st_dev == named.st_dev && opened.st_ino == named.st_ino)
      return stream;
  }
  return std::nullopt;
}

bool names_descriptor(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::equivalent(path.parent_path(), "/dev/fd", error);
}

}  // namespace

ResultsFile::ResultsFile(std::filesystem::path path, const InferConfig& config)
    : path_(std::move(path)), file_(nullptr, &std::fclose) {
  refuse_if_read(path_, config);
  // A duplicate shares the stream's position, so that neither writes over the other.
  const std::optional<int> stream = standard_stream_at(path_);
  file_.reset(stream ? ::fdopen(::fcntl(*stream, F_DUPFD_CLOEXEC, 0), "w") : std::fopen(path_.c_str(), "ae"));
  if (!file_) fail_to_write(path_);
  // Each line is then one write, and stays whole among those of others.
  std::setvbuf(file_.get(), nullptr, _IONBF, 0);
  if (!stream && !names_descriptor(path_) && std::filesystem::is_regular_file(path_)) claim_and_empty();
}

void ResultsFile::claim_and_empty() {
  const int descriptor = ::fileno(file_.get());
  if (::flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fail("{}: another element is writing to it; give each its own results-file", path_.string());
  }
  if (::ftruncate(descriptor, 0) != 0) fail_to_write(path_);
}

void ResultsFile::write(std::optional<double> seconds, bool is_inferred,
                        std::span<const RegionFindings> regions, std::span<const int> object_ids) {
  Json objects = Json::array();
  Json attributes = Json::array();
  for (const RegionFindings& region : regions) {
    for (const FoundObject& object : region.findings.objects) {
      Json json = {{"id", object_ids[objects.size()]}};
      json.update(describe(object, region));
      json["box"] = corners(object.box);
      objects.push_back(std::move(json));
    }
    for (const Classification& attribute : region.findings.attributes) {
      attributes.push_back(describe(attribute, region));
      attributes.back()["index"] = attribute.index;
    }
  }
  const Json json = {{"frame", frame_++},
                     {"time", seconds ? Json(*seconds) : Json()},
                     {"inferred", is_inferred},
                     {"objects", std::move(objects)},
                     {"attributes", std::move(attributes)}};
  const std::string line = json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  if (std::fwrite(line.data(), 1, line.size(), file_.get()) != line.size() || std::fflush(file_.get()) != 0) {
    fail_to_write(path_);
  }
}

}  // namespace kiln
