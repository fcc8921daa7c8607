#include "backends/cuda/compiler.h"

#include <mutex>

#include "backends/cuda/backend.h"
#include "backends/cuda/headers.h"
#include "backends/cuda/nvrtc.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/thread_pool.h"

namespace kiln::cuda {
namespace {

const std::string& headers_hash() {
  static const std::string kHash = [] {
    std::string all;
    for (const Header& header : kernel_headers()) all += header.text;
    return content_hash(all);
  }();
  return kHash;
}

/// A file for each kernel: the hash of its machine code, then the code. The cache only saves time, so a
/// damaged entry is compiled again and a folder that cannot be written gets a warning.
class DiskCache {
 public:
  DiskCache() : folder_(cache_folder()) {
    if (!folder_.empty()) folder_ /= "kernels/nvrtc-" + compiler_version();
  }

  std::optional<std::string> find(const std::string& key) const {
    if (folder_.empty()) return std::nullopt;
    try {
      const FileContents file = read_file(folder_ / key);
      const std::string_view code = file.bytes.substr(std::min(key.size(), file.bytes.size()));
      if (file.bytes.starts_with(content_hash(code))) return std::string(code);
      return std::nullopt;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  void store(const std::string& key, const std::string& code) {
    if (folder_.empty()) return;
    try {
      write_file(folder_ / key, content_hash(code) + code);
    } catch (const Error& error) {
      std::call_once(warned_, [&] { log_warning("compiled kernels are not cached: {}", error.what()); });
    }
  }

 private:
  std::filesystem::path folder_;
  std::once_flag warned_;
};

}  // namespace

std::string code_key(const Kernel& kernel, int architecture) {
  return content_hash(fmt::format("sm_{} {}\n{}", architecture, headers_hash(), kernel.source));
}

MachineCode compile_kernels(std::span<const Kernel> kernels, int architecture, const MachineCode& known) {
  struct Job {
    const Kernel* kernel;
    MachineCode::iterator entry;
  };
  MachineCode code;
  std::vector<Job> jobs;
  std::optional<DiskCache> cache;
  for (const Kernel& kernel : kernels) {
    const auto [entry, is_new] = code.try_emplace(code_key(kernel, architecture));
    if (!is_new) continue;
    if (const auto found = known.find(entry->first); found != known.end()) {
      entry->second = found->second;
      continue;
    }
    if (!cache) cache.emplace();
    if (std::optional<std::string> cached = cache->find(entry->first)) {
      entry->second = std::move(*cached);
    } else {
      jobs.push_back({&kernel, entry});
    }
  }
  if (jobs.empty()) return code;

  const auto count = static_cast<int64_t>(jobs.size());
  Progress progress("compiling kernels", count);
  ThreadPool(std::min<int64_t>(available_cores(), count)).for_each(count, [&](int64_t task, int /*thread*/) {
    auto& [key, machine_code] = *jobs[task].entry;
    machine_code = compile_source(jobs[task].kernel->source, architecture);
    cache->store(key, machine_code);
    progress.advance();
  });
  return code;
}

}  // namespace kiln::cuda
