#pragma once

#include <cstdlib>
#include <ostream>
#include <string>
#include <string_view>

namespace kiln::test {

/// Sets KILN_CPU_ISA while it lives.
class InstructionSetCap {
 public:
  explicit InstructionSetCap(const char* key) {
    if (const char* value = std::getenv(kVariable)) earlier_ = value;
    setenv(kVariable, key, 1);
  }
  InstructionSetCap(const InstructionSetCap&) = delete;
  InstructionSetCap& operator=(const InstructionSetCap&) = delete;
  ~InstructionSetCap() { setenv(kVariable, earlier_.c_str(), 1); }

 private:
  static constexpr const char* kVariable = "KILN_CPU_ISA";
  std::string earlier_;
};

struct InstructionSet {
  const char* key;
  std::string_view name;
};

inline void PrintTo(const InstructionSet& set, std::ostream* out) { *out << set.key; }

}  // namespace kiln::test
