#include "support/support.h"

#include <cstdlib>

#include "base/file.h"
#include "kiln/process.h"

namespace kiln::test {

TemporaryFolder::TemporaryFolder() {
  std::string name = (std::filesystem::temp_directory_path() / "kiln-test-XXXXXX").string();
  KILN_CHECK(::mkdtemp(name.data()) != nullptr);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(const std::string& name, std::string_view bytes) const {
  write_file(path_ / name, bytes);
  return path_ / name;
}

CapturedLog::CapturedLog() {
  set_log_handler([this](LogLevel, std::string_view message) { text_.append(message).push_back('\n'); });
}

CapturedLog::~CapturedLog() { set_log_handler({}); }

std::filesystem::path source_path(const std::string& relative) {
  // The variable serves test programs that were copied to another machine.
  const char* folder = std::getenv("KILN_SOURCE_FOLDER");
  return std::filesystem::path(folder != nullptr ? folder : KILN_SOURCE_FOLDER) / relative;
}

::testing::AssertionResult fails_with(const std::function<void()>& action, std::string_view part,
                                      Fault fault) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(part) == std::string_view::npos) {
      return ::testing::AssertionFailure() << "the message is: " << error.what();
    }
    if (error.fault() != fault) return ::testing::AssertionFailure() << "wrong fault for: " << error.what();
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "it did not fail";
}

::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure()
           << "the shape is " << to_string(actual.shape()) << ", not " << to_string(expected.shape());
  }
  const Tensor actual_floats = actual.converted(DataType::kFloat32);
  const Tensor expected_floats = expected.converted(DataType::kFloat32);
  const float* got = actual_floats.values<float>().data();
  const float* wanted = expected_floats.values<float>().data();
  const int64_t count = expected.size();
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) squares += std::isfinite(wanted[i]) ? double{wanted[i]} * wanted[i] : 0;
  const double typical = std::sqrt(squares / std::max<int64_t>(count, 1));
  for (int64_t i = 0; i < count; ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    const double allowed = tolerance * std::max<double>(std::abs(wanted[i]), typical);
    if (std::isfinite(wanted[i]) && std::abs(got[i] - wanted[i]) <= allowed) continue;
    return ::testing::AssertionFailure() << "element " << i << " of " << to_string(expected.shape()) << " is "
                                         << got[i] << ", not " << wanted[i];
  }
  return ::testing::AssertionSuccess();
}

}  // namespace kiln::test
