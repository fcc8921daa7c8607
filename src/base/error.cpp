#include "base/error.h"

namespace kiln {

void throw_error(Fault fault, fmt::string_view format, fmt::format_args arguments) {
  throw Error(fault, fmt::vformat(format, arguments));
}

void throw_broken_invariant(const char* file, int line, const char* condition) {
  fail(Fault::kInternal, "internal error at {}:{}: expected {}; please report this", file, line, condition);
}

}  // namespace kiln
