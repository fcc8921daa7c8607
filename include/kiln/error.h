#pragma once

#include <stdexcept>
#include <string>

/// Marks what the shared library exports.
#define KILN_API __attribute__((visibility("default")))

namespace kiln {

/// Whose fault an error is.
enum class Fault {
  kInput,     ///< A file or tensor is missing, damaged or unsupported.
  kCaller,    ///< The call itself is wrong, whatever the data.
  kSystem,    ///< The machine: no GPU, no memory, a full disk.
  kInternal,  ///< A bug in Tensorkiln.
};

/// The one exception type of the library. Its message names the file or layer and the cause.
class KILN_API Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}

  Fault fault() const noexcept { return fault_; }

 private:
  Fault fault_;
};

}  // namespace kiln
