#include "importers/tao/decrypt.h"

#include <unistd.h>

#include <array>
#include <cstdlib>

#include "base/error.h"
#include "importers/tao/child_process.h"

namespace kiln::tao {
namespace {

constexpr std::string_view kPackage = "nvidia-eff-tao-encryption";

/// Reads a line with the key's length, the key and the payload. Its answer lies between two marks, which tell
/// it from whatever else a Python may print and show that it is whole: a letter for its kind, then the body.
constexpr const char* kScript = R"(import sys
sys.path = [folder for folder in sys.path if folder]  # A file in the working folder must not get the key.
import io, os
channel = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
request = sys.stdin.buffer
key = request.read(int(request.readline()))
payload, model = io.BytesIO(request.read()), io.BytesIO()
try:
    from eff_tao_encryption.tao_codec import decrypt_stream
    decrypt_stream(payload, model, key, encryption=True, rewind=False)
    kind, body = b"M", model.getvalue()
except Exception as error:
    absent = isinstance(error, ImportError) and error.name == "eff_tao_encryption"
    # Only the names of the error and of a missing module are passed on: its text might quote the key.
    names = [type(error).__name__, isinstance(error, ImportError) and error.name]
    kind, body = b"A" if absent else b"F", " of ".join(filter(None, names)).encode()
channel.writelines([b"\0kiln<", kind, body, b">kiln\0"])
channel.close()
)";
constexpr std::string_view kOpeningMark("\0kiln<", 6);
constexpr std::string_view kClosingMark(">kiln\0", 6);
constexpr char kModel = 'M';
constexpr char kAbsent = 'A';

std::string python_program() {
  const char* chosen = std::getenv("KILN_PYTHON");
  return chosen != nullptr && *chosen != '\0' ? chosen : "python3";
}

/// This process's environment, without any variable that the key may have come from.
std::vector<std::string> environment_without(std::string_view key) {
  std::vector<std::string> variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (variable.substr(variable.find('=') + 1) != key) variables.emplace_back(variable);
  }
  return variables;
}

std::string how_to_install(std::string_view python) {
  return fmt::format(
      "install it with `{} -m pip install {}`. It exists only for some versions of Python, such as 3.10 and "
      "3.12; KILN_PYTHON chooses the Python",
      python, kPackage);
}

ChildResult run_script(const std::string& python, std::string_view payload, std::string_view key) {
  const std::string length = fmt::format("{}\n", key.size());
  try {
    return run_child({python, "-c", kScript}, environment_without(key),
                     std::array<std::string_view, 3>{length, key, payload});
  } catch (const Error& error) {
    fail(error.fault(), "{}. Decryption needs Python with NVIDIA's package; {}", error.what(),
         how_to_install("python3"));
  }
}

}  // namespace

std::string decrypt(std::string_view payload, std::string_view key) {
  const std::string python = python_program();
  auto [answer, ending] = run_script(python, payload, key);
  const size_t opening = answer.find(kOpeningMark);
  const size_t closing = answer.rfind(kClosingMark);
  if (opening == std::string::npos || closing == std::string::npos ||
      closing <= opening + kOpeningMark.size())
    fail(Fault::kSystem, "'{}' {} without decrypting the model; KILN_PYTHON chooses the Python", python,
         ending);

  const char kind = answer[opening + kOpeningMark.size()];
  answer.erase(closing).erase(0, opening + kOpeningMark.size() + 1);
  if (kind == kAbsent) fail(Fault::kSystem, "decryption needs NVIDIA's package; {}", how_to_install(python));
  if (kind != kModel) fail(Fault::kSystem, "{} failed in '{}' with {}", kPackage, python, answer);
  return std::move(answer);
}

}  // namespace kiln::tao
