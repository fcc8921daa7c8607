// A file in memory that gives up the parts that have been copied elsewhere, such as weights once they are
// packed.
//
// It is read and not mapped, so a process that is content with its copies never touches the file again,
// whatever happens to that.
#pragma once

#include "base/file.h"

namespace kiln {

/// As read_file(). A large file stays open while its contents live, or until keep_in_memory().
FileContents read_evictable_file(const std::filesystem::path& path);

/// Frees the memory of `bytes`, if they are a large enough part of such a file. They stay readable, through a
/// mapping; but that shows what the file holds by then, so call keep_in_memory() first.
void evict(std::string_view bytes);

/// Reads back what was evicted, and ends eviction. Fails if the file has been overwritten; one that was
/// deleted, or replaced by a rename, still serves. Does nothing to other contents.
void keep_in_memory(const FileContents& contents);

}  // namespace kiln
