#include "base/file.h"

#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "base/hash.h"
#include "support/support.h"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

std::string contents(const fs::path& path) { return std::string(read_file(path).bytes); }

int64_t file_count(const fs::path& folder) {
  return std::distance(fs::directory_iterator(folder), fs::directory_iterator());
}

/// Writes more than the process may, which raises SIGXFSZ or, if that is ignored, fails as a full disk does.
void write_beyond_the_limit(const fs::path& path) {
  const rlimit no_core = {0, 0};
  const rlimit small_files = {4096, 4096};
  setrlimit(RLIMIT_CORE, &no_core);
  setrlimit(RLIMIT_FSIZE, &small_files);
  write_file(path, std::string(8192, 'x'));
}

TEST(File, IsWrittenInPiecesIntoNewFolders) {
  const TemporaryFolder folder;
  const std::string_view pieces[] = {"one", "", "two"};
  write_file(folder / "a/b/file", pieces);
  EXPECT_EQ(contents(folder / "a/b/file"), "onetwo");
  EXPECT_EQ(read_file(folder / "a/b/file", 4).bytes, "onet");
  EXPECT_EQ(file_count(folder / "a/b"), 1);
}

TEST(File, IsWrittenThroughALink) {
  const TemporaryFolder folder;
  fs::create_symlink(folder.write("real", "old"), folder / "link");
  write_file(folder / "link", "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(contents(folder / "real"), "new");
}

TEST(File, IsCreatedThroughADanglingLink) {
  const TemporaryFolder folder;
  fs::create_symlink("real", folder / "link");
  write_file(folder / "link", "new");
  EXPECT_EQ(contents(folder / "real"), "new");
  fs::create_symlink("loop", folder / "loop");
  EXPECT_TRUE(fails_with([&] { write_file(folder / "loop", "new"); }, "circle"));
}

TEST(File, KeepsThePermissionsOfTheOneThatItReplaces) {
  const TemporaryFolder folder;
  const fs::path path = folder.write("secret", "old");
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  write_file(path, "new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(File, IsNeverSeenHalfWritten) {
  const TemporaryFolder folder;
  const std::string versions[] = {std::string(1 << 18, 'a'), std::string(1 << 17, 'b')};
  const fs::path path = folder.write("file", versions[0]);
  std::atomic<bool> done = false;
  const std::jthread writer([&] {
    for (int i = 0; i < 20; ++i) write_file(path, versions[i % 2]);
    done = true;
  });
  do {
    ASSERT_EQ(std::ranges::count(versions, contents(path)), 1);
  } while (!done);
}

TEST(FileDeathTest, StaysAsItWasWhenAWriteFails) {
  const TemporaryFolder folder;
  const fs::path path = folder.write("file", "old");
  const auto write = [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    std::_Exit(fails_with([&] { write_beyond_the_limit(path); }, "file: cannot write", Fault::kSystem) ? 0
                                                                                                       : 1);
  };
  EXPECT_EXIT(write(), ::testing::ExitedWithCode(0), "");
  EXPECT_EQ(contents(path), "old");
  EXPECT_EQ(file_count(folder.path()), 1);
}

TEST(FileDeathTest, StaysAsItWasWhenTheWriterIsKilled) {
  const TemporaryFolder folder;
  const fs::path path = folder.write("file", "old");
  EXPECT_EXIT(write_beyond_the_limit(path), ::testing::KilledBySignal(SIGXFSZ), "");
  EXPECT_EQ(contents(path), "old");
}

TEST(File, ErrorsNameThePathAndTheCause) {
  const TemporaryFolder folder;
  EXPECT_TRUE(fails_with([&] { read_file(folder / "absent"); }, "absent: cannot open: No such file"));
  EXPECT_TRUE(fails_with([&] { read_file(folder.write("empty", "")); }, "empty: the file is empty"));
  EXPECT_TRUE(fails_with([&] { read_file(folder.path()); }, "is a folder"));
  EXPECT_TRUE(fails_with([&] { write_file(folder.path(), "x"); }, "is a folder"));
  EXPECT_TRUE(
      fails_with([&] { write_file(folder / "empty/x", "x"); }, "cannot create its folder", Fault::kSystem));
}

TEST(Hash, IsXxh3) {
  // xxHash's own test vectors for no bytes.
  EXPECT_EQ(checksum({}), 0x2D06800538D394C2U);
  EXPECT_EQ(content_hash(""), "99aa06d3014798d86001c324468d497f");
}

TEST(Hash, DependsOnTheBytesAndNotOnThePieces) {
  const std::string_view whole[] = {"tensorkiln"};
  const std::string_view split[] = {"tensor", "", "kiln"};
  const std::string_view other[] = {"tensorkilm"};
  EXPECT_EQ(checksum(whole), checksum(split));
  EXPECT_NE(checksum(whole), checksum(other));
}

/// A file of version 1 with NumPy's header.
std::string npy(std::string_view type, std::string_view shape, std::string_view data, bool fortran = false) {
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}", type,
                                   fortran ? "True" : "False", shape);
  header.resize(117, ' ');
  return "\x93NUMPY\x01\x00\x76\x00"s + header + '\n' + std::string(data);
}

TEST(Npy, IsWrittenAsNumPyReadsIt) {
  const TemporaryFolder folder;
  save_npy(folder / "x.npy", floats({2, 1}, {1, -2}));
  EXPECT_EQ(contents(folder / "x.npy"), npy("<f4", "(2, 1, )", "\0\0\x80\x3F\0\0\0\xC0"s));
}

TEST(Npy, KeepsEveryTypeAndShape) {
  const TemporaryFolder folder;
  for (int type = 0; type <= static_cast<int>(DataType::kBool); ++type) {
    for (const Shape& shape : {Shape{}, Shape{5}, Shape{2, 0}, Shape{2, 3, 4}}) {
      const Tensor tensor = random_tensor(static_cast<DataType>(type), shape, 1);
      save_npy(folder / "x.npy", tensor);
      EXPECT_TRUE(same_contents(load_npy(folder / "x.npy"), tensor)) << type << ' ' << to_string(shape);
    }
  }
}

TEST(Npy, ReadsDoublesAndFortranOrder) {
  const TemporaryFolder folder;
  const Tensor narrowed = load_npy(folder.write("x.npy", npy("<f8", "(1,)", "\0\0\0\0\0\0\xF8\x3F"s)));
  EXPECT_TRUE(same_contents(narrowed, floats({1}, {1.5F})));
  const Tensor rows = load_npy(folder.write("x.npy", npy("|u1", "(2, 3)", "\1\4\2\5\3\6", true)));
  EXPECT_TRUE(same_contents(rows, make_tensor<uint8_t>({2, 3}, {1, 2, 3, 4, 5, 6})));
}

TEST(Npy, SaysWhatIsWrong) {
  const TemporaryFolder folder;
  const auto is_refused = [&](const std::string& bytes, std::string_view part) {
    return fails_with([&] { load_npy(folder.write("x.npy", bytes)); }, part);
  };
  EXPECT_TRUE(is_refused("some other kind of file", "x.npy: not a NumPy .npy file"));
  EXPECT_TRUE(is_refused(npy("<f4", "(2,)", "").substr(0, 40), "cut off inside its header"));
  EXPECT_TRUE(is_refused(npy("<f4", "(2,)", "1234"), "cut off: 2 needs 8 bytes of data but it has 4"));
  EXPECT_TRUE(is_refused(npy(">f4", "(1,)", "1234"), "big-endian"));
  EXPECT_TRUE(is_refused(npy("<c8", "(1,)", "12345678"), "its element type 'c8' is not supported"));
  EXPECT_TRUE(is_refused(npy("<f4", "(two,)", ""), "malformed shape"));
  EXPECT_TRUE(is_refused(npy("<f4", "(-2,)", ""), "negative size"));
  EXPECT_TRUE(is_refused(npy("<f4", "(4294967296, 4294967296)", ""), "too large"));
}

}  // namespace
}  // namespace kiln::test
