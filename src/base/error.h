// Ways to raise kiln::Error.
#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include "kiln/error.h"

namespace kiln {

[[noreturn]] void throw_error(Fault fault, fmt::string_view format, fmt::format_args arguments);
[[noreturn]] void throw_broken_invariant(const char* file, int line, const char* condition);

/// Reports a failure that is `fault`'s.
template <class... Args>
[[noreturn]] void fail(Fault fault, fmt::format_string<Args...> format, Args&&... arguments) {
  throw_error(fault, format, fmt::make_format_args(arguments...));
}

/// Reports bad input.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... arguments) {
  throw_error(Fault::kInput, format, fmt::make_format_args(arguments...));
}

/// Runs `body`, and puts "`subject`: " before the message of any Error that leaves it.
template <class Body>
decltype(auto) with_subject(std::string_view subject, Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const Error& error) {
    fail(error.fault(), "{}: {}", subject, error.what());
  }
}

}  // namespace kiln

/// Checks an invariant, in every build. Bad input must never reach one.
#define KILN_CHECK(condition) \
  ((condition) ? void() : ::kiln::throw_broken_invariant(__FILE__, __LINE__, #condition))
