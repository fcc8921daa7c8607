// Keeps the fuzz targets working between runs of the fuzzer.
#include "base/file.h"
#include "mutations.h"
#include "support/support.h"
#include "targets.h"

namespace kiln::fuzz {
namespace {

namespace fs = std::filesystem;

class FuzzTarget : public ::testing::TestWithParam<Target> {
 protected:
  /// The files of fuzz/inputs/TARGET whose names start with `prefix`.
  static std::vector<fs::path> inputs(std::string_view prefix) {
    std::vector<fs::path> files;
    for (const auto& entry : fs::directory_iterator(test::source_path("fuzz/inputs") / GetParam().name)) {
      if (entry.path().filename().string().starts_with(prefix)) files.push_back(entry.path());
    }
    return files;
  }

  const test::CapturedLog log_;
};

TEST_P(FuzzTarget, AcceptsTheGoodInputsAndRefusesTheBad) {
  const std::vector<fs::path> files = inputs("");
  ASSERT_FALSE(files.empty());
  for (const fs::path& file : files) {
    const bool is_good = !file.filename().string().starts_with("bad-");
    EXPECT_EQ(GetParam().accepts(read_file(file).bytes), is_good) << file;
  }
}

TEST_P(FuzzTarget, SurvivesChangesToItsSeeds) {
  constexpr uint32_t kChanges = 100;
  for (const fs::path& file : inputs("seed-")) {
    const FileContents seed = read_file(file);
    for (uint32_t change = 0; change < kChanges; ++change) {
      EXPECT_NO_THROW(GetParam().accepts(mutate(seed.bytes, GetParam().syntax, change)))
          << file << ", change " << change;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, FuzzTarget, ::testing::ValuesIn(targets().begin(), targets().end()),
                         [](const auto& info) { return std::string(info.param.name); });

}  // namespace
}  // namespace kiln::fuzz
