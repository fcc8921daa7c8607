// What concerns the whole process: the version, messages, progress and interruption.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "kiln/error.h"

namespace kiln {

/// The library's version, such as "0.1.0".
KILN_API std::string_view version();

enum class LogLevel { kNote, kWarning };

/// Receives fallbacks, ignored settings and other notes, one call at a time and on any thread.
/// The default handler, which an empty function restores, writes them to standard error.
using LogHandler = std::function<void(LogLevel level, std::string_view message)>;
KILN_API void set_log_handler(LogHandler handler);

/// Receives the progress of long work, one call at a time and on any thread. There is none by default.
using ProgressHandler = std::function<void(std::string_view task, int64_t done, int64_t total)>;
KILN_API void set_progress_handler(ProgressHandler handler);

/// Removes the temporary files of writes in progress. For a signal handler that then ends the process.
KILN_API void discard_unfinished_files() noexcept;

}  // namespace kiln
