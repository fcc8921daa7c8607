// Notes, warnings and progress, sent to the handlers of kiln/process.h.
#pragma once

#include <fmt/core.h>

#include <string>

#include "kiln/process.h"

namespace kiln {

void log_message(LogLevel level, std::string_view message);

template <class... Args>
void log_note(fmt::format_string<Args...> format, Args&&... arguments) {
  log_message(LogLevel::kNote, fmt::vformat(format, fmt::make_format_args(arguments...)));
}

template <class... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... arguments) {
  log_message(LogLevel::kWarning, fmt::vformat(format, fmt::make_format_args(arguments...)));
}

/// Reports a task of `total` pieces, which any thread may finish.
class Progress {
 public:
  Progress(std::string task, int64_t total);
  void advance();

 private:
  std::string task_;
  int64_t total_;
  int64_t done_ = 0;
};

}  // namespace kiln
