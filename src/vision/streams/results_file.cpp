#include "vision/streams/results_file.h"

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

template <class Result>
Json describe(const Result& result, std::optional<int> parent) {
  Json json = {{"class", result.class_id}, {"label", result.label}, {"score", rounded(result.score)}};
  if (parent) json["parent"] = *parent;
  return json;
}

}  // namespace

ResultsFile::ResultsFile(std::filesystem::path path)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "we"), &std::fclose) {
  if (!file_) fail_to_write(path_);
}

void ResultsFile::write(std::optional<double> seconds, std::span<const RegionFindings> regions) {
  Json objects = Json::array();
  Json attributes = Json::array();
  for (const auto& [parent, findings] : regions) {
    for (const FoundObject& object : findings.objects) {
      const Box& box = object.box;
      objects.push_back(describe(object, parent));
      objects.back()["box"] = {rounded(box.x1), rounded(box.y1), rounded(box.x2), rounded(box.y2)};
    }
    for (const Classification& attribute : findings.attributes) {
      attributes.push_back(describe(attribute, parent));
      attributes.back()["index"] = attribute.index;
    }
  }
  const Json json = {{"frame", frame_++},
                     {"time", seconds ? Json(*seconds) : Json()},
                     {"inferred", !regions.empty()},
                     {"objects", std::move(objects)},
                     {"attributes", std::move(attributes)}};
  const std::string line = json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  if (std::fwrite(line.data(), 1, line.size(), file_.get()) != line.size() || std::fflush(file_.get()) != 0) {
    fail_to_write(path_);
  }
}

}  // namespace kiln
