// The file that keeps what tuning measured. docs/building.md describes it.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "backends/plan.h"

namespace kiln {

/// In place of a tactic: a chain's parts, each in a kernel of its own.
constexpr const char* kApart = "apart";

/// What was measured for one problem.
struct Timing {
  /// The winner. Of a chain it may be kApart.
  std::string tactic;
  std::string device;
  /// By tactic.
  std::map<std::string, double> microseconds;
};

/// All that a step's time depends on, as one readable line. Equal layers share it, in any model.
std::string problem_of(const Step& step);

class TimingCache {
 public:
  static TimingCache parse(std::string_view text);
  /// Errors start with the path.
  static TimingCache read(const std::filesystem::path& path);
  /// The same, but a file that is missing or has no bytes is an empty cache.
  static TimingCache read_if_present(const std::filesystem::path& path);
  /// Reads, changes and writes the file, in turn with other processes that do so. Returns what it wrote.
  static TimingCache update(const std::filesystem::path& path,
                            const std::function<void(TimingCache&)>& change);

  /// Null if the problem was not timed. `target` is a Target::name().
  const Timing* find(const std::string& target, const std::string& problem) const;
  void set(const std::string& target, const std::string& problem, Timing timing);
  std::string text() const;

 private:
  std::map<std::string, std::map<std::string, Timing>> targets_;
};

}  // namespace kiln
