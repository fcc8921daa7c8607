#include "engine/timing_cache.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "graph/json_text.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr const char* kVersionKey = "tensorkiln_timing_cache";
constexpr int kVersion = 1;

/// Holds the lock of the folder that a file is in: the file itself is replaced when it is written.
/// Where the file system has no locks, the worst outcome is that a problem is timed again.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& file) {
    std::error_code ignored;  // Writing the file will say what is wrong.
    const fs::path folder = fs::weakly_canonical(fs::absolute(file, ignored), ignored).parent_path();
    fs::create_directories(folder, ignored);
    descriptor_ = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor_ >= 0) ::flock(descriptor_, LOCK_EX);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

 private:
  int descriptor_ = -1;
};

std::string list_operands(const std::vector<Operand>& operands, int64_t batch) {
  std::vector<std::string> items;
  items.reserve(operands.size());
  for (const Operand& operand : operands) {
    const bool has_zero_point = operand.quantization.zero_point != 0 || operand.filters.zero_points;
    items.push_back(fmt::format("{}{}{}{} {}", operand.constant ? "const " : "",
                                has_zero_point ? "shifted " : "",
                                operand.quantization && operand.is_nonnegative ? "nonnegative " : "",
                                to_string(operand.type), to_string(at_batch(operand.shape, batch))));
  }
  return fmt::format("{}", fmt::join(items, ", "));
}

}  // namespace

std::string problem_of(const Step& step) {
  if (!step.parts.empty()) {
    std::string chain = problem_of(step.parts[0]);
    for (size_t part = 1; part < step.parts.size(); ++part) {
      size_t link = 0;
      while (!step.is_link(part, link)) ++link;
      chain += fmt::format("; as input {} of {}", link, problem_of(step.parts[part]));
    }
    return chain;
  }
  std::string problem(step.op.name());
  const Attributes defaults = Op::make(step.op.name()).attributes();
  for (const auto& [name, value] : step.op.attributes()) {
    if (value != defaults.at(name)) problem += fmt::format(" {}={}", name, to_string(value));
  }
  return fmt::format("{}: {} -> {}", problem, list_operands(step.inputs, step.max_batch),
                     list_operands(step.outputs, step.max_batch));
}

TimingCache TimingCache::parse(std::string_view text) {
  if (text.find(kVersionKey) == std::string_view::npos)
    fail("not a Tensorkiln timing cache; `kiln build --tune` makes one, and TensorRT's cannot be used");
  if (text.size() > kMaxTextBytes)
    fail("it has {} bytes, and the limit for a timing cache is {} MiB", text.size(), kMaxTextBytes >> 20);
  try {
    const json document = parse_json(text);
    if (const int version = to_integer<int>(document.at(kVersionKey)); version != kVersion)
      fail("the timing cache has version {}, and this release reads version {}", version, kVersion);
    TimingCache cache;
    for (const auto& [target, problems] : document.at("targets").get_ref<const json::object_t&>()) {
      for (const auto& [problem, entry] : problems.get_ref<const json::object_t&>()) {
        Timing timing = {entry.at("tactic"), entry.value("device", "")};
        if (entry.contains("microseconds")) entry.at("microseconds").get_to(timing.microseconds);
        cache.set(target, problem, std::move(timing));
      }
    }
    return cache;
  } catch (const json::exception& error) {
    fail("the timing cache is damaged: {}", error.what());
  }
}

TimingCache TimingCache::read(const fs::path& path) {
  const FileContents file = read_file(path);
  return with_subject(path.string(), [&] { return parse(file.bytes); });
}

TimingCache TimingCache::read_if_present(const fs::path& path) {
  std::error_code unknown;
  const bool is_blank = !fs::exists(path, unknown) || fs::file_size(path, unknown) == 0;
  return is_blank ? TimingCache() : read(path);
}

TimingCache TimingCache::update(const fs::path& path, const std::function<void(TimingCache&)>& change) {
  const FolderLock lock(path);
  TimingCache cache = read_if_present(path);
  change(cache);
  write_file(path, cache.text());
  return cache;
}

const Timing* TimingCache::find(const std::string& target, const std::string& problem) const {
  const auto problems = targets_.find(target);
  if (problems == targets_.end()) return nullptr;
  const auto found = problems->second.find(problem);
  return found == problems->second.end() ? nullptr : &found->second;
}

void TimingCache::set(const std::string& target, const std::string& problem, Timing timing) {
  targets_[target][problem] = std::move(timing);
}

std::string TimingCache::text() const {
  json document = {{kVersionKey, kVersion}, {"targets", json::object()}};
  for (const auto& [target, problems] : targets_) {
    for (const auto& [problem, timing] : problems) {
      document["targets"][target][problem] = {
          {"tactic", timing.tactic}, {"device", timing.device}, {"microseconds", timing.microseconds}};
    }
  }
  return document.dump(2, ' ', false, json::error_handler_t::replace) + '\n';
}

}  // namespace kiln
