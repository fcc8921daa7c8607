#include "base/log.h"

#include <cstdio>
#include <mutex>

namespace kiln {
namespace {

struct Handlers {
  std::recursive_mutex mutex;  // A handler may call back into the library.
  LogHandler log;
  ProgressHandler progress;
};

Handlers& handlers() {
  static Handlers instance;
  return instance;
}

}  // namespace

void set_log_handler(LogHandler handler) {
  const std::lock_guard lock(handlers().mutex);
  handlers().log = std::move(handler);
}

void set_progress_handler(ProgressHandler handler) {
  const std::lock_guard lock(handlers().mutex);
  handlers().progress = std::move(handler);
}

void log_message(LogLevel level, std::string_view message) {
  const std::lock_guard lock(handlers().mutex);
  if (handlers().log) return handlers().log(level, message);
  const char* kind = level == LogLevel::kNote ? "note" : "warning";
  std::fputs(fmt::format("kiln: {}: {}\n", kind, message).c_str(), stderr);
}

Progress::Progress(std::string task, int64_t total) : task_(std::move(task)), total_(total) {
  const std::lock_guard lock(handlers().mutex);
  if (handlers().progress && total_ > 0) handlers().progress(task_, 0, total_);
}

void Progress::advance() {
  const std::lock_guard lock(handlers().mutex);
  ++done_;
  if (handlers().progress) handlers().progress(task_, done_, total_);
}

}  // namespace kiln
