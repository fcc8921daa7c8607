// What libFuzzer calls. It leaves flags that start with two dashes to us: --target=NAME, and --list.
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "kiln/process.h"
#include "mutations.h"
#include "targets.h"

namespace {

const kiln::fuzz::Target* chosen_target = nullptr;

std::string_view as_text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer and the sanitizers choose these names.
#pragma GCC visibility push(default)
extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

/// A tensor too large for this gives the library's "out of memory" error. A container that is too large has a
/// size that nothing checked, and is a finding.
const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=256:quarantine_size_mb=64:malloc_context_size=0:"
         "handle_abort=1";
}

const char* __ubsan_default_options() { return "print_stacktrace=1"; }

int LLVMFuzzerInitialize(int* count, char*** arguments) {
  for (const std::string_view argument : std::span(*arguments, *count)) {
    for (const kiln::fuzz::Target& target : kiln::fuzz::targets()) {
      if (argument == "--list") fmt::print("{}\n", target.name);
      if (argument == fmt::format("--target={}", target.name)) chosen_target = &target;
    }
    if (argument == "--list") std::exit(0);
  }
  if (chosen_target == nullptr) {
    fmt::print(stderr, "error: give --target=NAME, with one of the names that --list prints\n");
    std::exit(2);
  }
  kiln::set_log_handler([](kiln::LogLevel, std::string_view) {});
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen_target->accepts(as_text(data, size));
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned int seed) {
  const std::string_view input = as_text(data, size);
  const std::string changed = kiln::fuzz::mutate(input, chosen_target->syntax, seed);
  // libFuzzer's own changes find the faults in the syntax, and learn keywords from comparisons.
  if (seed % 4 == 0 || changed == input || changed.size() > max_size)
    return LLVMFuzzerMutate(data, size, max_size);
  std::ranges::copy(changed, data);
  return changed.size();
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
