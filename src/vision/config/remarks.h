// What there is to say about a config's lines.
#pragma once

#include <fmt/core.h>

#include "kiln/config.h"

namespace kiln {

using Severity = ConfigReport::Severity;

/// Collects remarks, so that one reading finds every error. Line 0 is the whole file.
class Remarks {
 public:
  template <class... Args>
  void note(int line, fmt::format_string<Args...> format, Args&&... arguments) {
    add(Severity::kNote, line, fmt::vformat(format, fmt::make_format_args(arguments...)));
  }

  template <class... Args>
  void warn(int line, fmt::format_string<Args...> format, Args&&... arguments) {
    add(Severity::kWarning, line, fmt::vformat(format, fmt::make_format_args(arguments...)));
  }

  template <class... Args>
  void error(int line, fmt::format_string<Args...> format, Args&&... arguments) {
    add(Severity::kError, line, fmt::vformat(format, fmt::make_format_args(arguments...)));
  }

  void add(Severity severity, int line, std::string message);
  void keep_only_errors();

  size_t count() const { return remarks_.size(); }
  int error_count() const { return error_count_; }
  std::vector<ConfigReport::Remark> in_line_order() const;

  /// Logs the notes and warnings, and then fails with the errors if there are any.
  void deliver(const std::filesystem::path& path) const;

 private:
  std::vector<ConfigReport::Remark> remarks_;
  int error_count_ = 0;
};

/// A piece of a config in quotes, for a message. It is cut short if it is long, and before what may be a
/// secret on a mistyped line.
std::string excerpt(std::string_view text);

}  // namespace kiln
