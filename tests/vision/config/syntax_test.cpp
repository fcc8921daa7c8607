// Key files, YAML and label files, as text.
#include "config_files.h"
#include "vision/config/label_file.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using test::fails_with;

/// Of Latin-1 text.
std::string utf16(std::string_view text, bool is_big_endian) {
  std::string wide = is_big_endian ? "\xFE\xFF" : "\xFF\xFE";
  for (const char letter : text)
    wide += is_big_endian ? std::string{'\0', letter} : std::string{letter, '\0'};
  return wide;
}

class ConfigSyntax : public test::ConfigFiles {};

TEST_F(ConfigSyntax, ReadsEveryWayOfSavingAlike) {
  const std::string plain = "[property]\nbatch-size=4\nnet-scale-factor=0.5\noutput-tensor-meta=1\n";
  for (
      const std::string& text : {
          plain,
          "\xEF\xBB\xBF" + plain,
          utf16(plain, false),
          utf16(plain, true),
          "[property]\r\nbatch-size=4\r\nnet-scale-factor=0.5\r\noutput-tensor-meta=true"s,
          "[property]\rbatch-size=4\rnet-scale-factor=.5\routput-tensor-meta=True\r"s,
          " [ property ] \n\tbatch-size = +4 \nnet-scale-factor\t=5e-1 \xC2\xA0\noutput-tensor-meta=TRUE\t\n"s,
          "# caf\xE9\n[property] # a\n;b\n// c\nbatch-size=4#d\nnet-scale-factor=0.5 # e\noutput-tensor-meta=1 ##"s,
          "[property]\nbatch-size=4\nnet-scale-factor=0.5\n[property]\noutput-tensor-meta=1\nbatch-size=4"s,
      }) {
    const InferConfig config = read(text);
    EXPECT_EQ(config.engine.batch, 4) << text;
    EXPECT_EQ(config.preprocessing.scale, 0.5) << text;
    EXPECT_TRUE(config.results.outputs_tensors) << text;
    EXPECT_EQ(log_.text().find("is ignored"), std::string::npos) << log_.text();
  }
}

TEST_F(ConfigSyntax, CountsLinesWhateverEndsThem) {
  for (const std::string end : {"\n", "\r\n", "\r", "\r\r\n"})
    EXPECT_TRUE(
        says(check(fmt::format("[property]{0}{0}intervall=5{0}", end)), Severity::kWarning, 3, "intervall"));
}

TEST_F(ConfigSyntax, TakesTheLastOfARepeatedKey) {
  EXPECT_EQ(read_properties("interval=bad\ninterval=3").schedule.interval, 3);
  EXPECT_TRUE(log_.contains("config.txt:2: 'interval' is ignored: line 3 sets it again"));
}

TEST_F(ConfigSyntax, WarnsOfTextAfterAWholeNumber) {
  EXPECT_EQ(read_properties("interval=1 000").schedule.interval, 1);
  EXPECT_TRUE(log_.contains("what follows the blank is ignored"));
}

TEST_F(ConfigSyntax, SplitsListsAndResolvesEscapes) {
  using Names = std::vector<std::string>;
  EXPECT_EQ(read_properties(R"(output-blob-names=a\;b; c\\;\sd; )").engine.outputs,
            (Names{"a;b", "c\\", " d"}));
  EXPECT_EQ(read_properties("operate-on-class-ids=3;4;5; ").schedule.source_classes, (std::set{3, 4, 5}));
}

TEST_F(ConfigSyntax, ReportsEveryFaultWithItsLine) {
  const ConfigReport report = check(
      "gpu-id=0\n[property]\nbatch-size: 4\n[class-attrs-all\ninterval=1.0\nnet-scale-factor=0,5\n"
      "output-tensor-meta=2\nonnx-file=models\\net.onnx\nlabelfile-path=caf\xE9\ngpu-id=\noffsets=1;nan;3\n");
  EXPECT_TRUE(says(report, Severity::kError, 1, "before the first [group]"));
  EXPECT_TRUE(says(report, Severity::kError, 3, "'=' rather than ':'"));
  EXPECT_TRUE(says(report, Severity::kError, 4, "in brackets"));
  EXPECT_TRUE(says(report, Severity::kError, 5, "'interval': expected a whole number from 0 up, not '1.0'"));
  EXPECT_TRUE(says(report, Severity::kError, 6, "the decimal mark is '.'"));
  EXPECT_TRUE(says(report, Severity::kError, 7, "expected 0, 1, true or false"));
  EXPECT_TRUE(says(report, Severity::kError, 8, "paths are written with '/'"));
  EXPECT_TRUE(says(report, Severity::kError, 9, "not UTF-8"));
  EXPECT_TRUE(says(report, Severity::kError, 10, "not ''"));
  EXPECT_TRUE(says(report, Severity::kError, 11, "not 'nan'"));
  EXPECT_TRUE(fails_with([&] { read_infer_config(folder_ / "config.txt"); }, "config.txt:11: 'offsets'"));
}

TEST_F(ConfigSyntax, RefusesWhatIsNotText) {
  EXPECT_TRUE(fails_with([&] { read(utf16("[property]", false).substr(2)); }, "without a byte order mark"));
  EXPECT_TRUE(fails_with([&] { read(utf16("[property]", false) + "x"); }, "starts as UTF-16LE"));
  EXPECT_TRUE(fails_with([&] { read("KILNENG\0"s); }, "it is a Tensorkiln engine"));
}

TEST_F(ConfigSyntax, TellsAHashInAPathFromAComment) {
  const auto model_of = [&](const std::string& value) {
    return read_properties("onnx-file=" + value).engine.files.model;
  };
  fs::create_directory(folder_ / "run #2");
  folder_.write("net #1.onnx", "x");
  EXPECT_EQ(model_of("a#b.onnx"), here("a#b.onnx"));
  EXPECT_EQ(model_of("a#b.onnx  # or c/d.onnx"), here("a#b.onnx"));
  EXPECT_EQ(model_of("net #1.onnx"), here("net #1.onnx"));
  EXPECT_EQ(model_of("net #1.onnx # the first"), here("net #1.onnx"));
  EXPECT_EQ(model_of("run #2/new.onnx"), here("run #2/new.onnx"));
  EXPECT_EQ(model_of("#3.onnx"), here("#3.onnx"));
  EXPECT_EQ(model_of(" # none"), "");
}

TEST_F(ConfigSyntax, KeepsAHashInTheModelsKey) {
  const auto key_of = [&](const std::string& value) {
    return read_properties("tlt-encoded-model=m.etlt\ntlt-model-key=" + value).engine.files.key;
  };
  EXPECT_EQ(key_of("a#b=="), "a#b==");
  EXPECT_EQ(key_of("#a"), "#a");
  EXPECT_EQ(key_of(R"(a\s#b)"), "a #b");
  EXPECT_EQ(key_of("a # b"), "a");
  EXPECT_TRUE(log_.contains("ends where a '#' follows a blank"));
}

TEST_F(ConfigSyntax, NeverShowsTheModelsKey) {
  for (const std::string line : {"tlt-model-key=hush", "tlt-model-key: hush==", "tlt-model-key hush",
                                 "TLT_MODEL_KEY hush=", "tlt-model-key=hush\\", "tlt-model-key=\"hush\"",
                                 "tlt-modl-key=hush", "interval=x tlt-model-key=hush"}) {
    const ConfigReport report = check("[property]\ntlt-encoded-model=m.etlt\n" + line);
    for (const auto& remark : report.remarks)
      EXPECT_EQ(remark.message.find("hush"), std::string::npos) << line;
    for (const auto& setting : report.settings)
      EXPECT_EQ(setting.value.find("hush"), std::string::npos) << line;
  }
}

TEST_F(ConfigSyntax, ReadsYaml) {
  const InferConfig config = read(
      "property:\n  onnx-file: \"a #1\\\\b.onnx\"  # c\n  offsets: 1;2;3;\n  infer-dims: [3, 32, 64]\n"
      "  maintain-aspect-ratio: 2\n  cluster-mode: 2\n  int8-calib-file:\n"
      "class-attrs-1: &few\n  topk: 3\nclass-attrs-2: *few\nclass-attrs-all:\n",
      "config.YAML");
  EXPECT_EQ(config.engine.files.model, here("a #1\\b.onnx"));
  EXPECT_EQ(config.preprocessing.mean, (std::vector<double>{1, 2, 3}));
  EXPECT_EQ(config.engine.dimensions, (std::array<int64_t, 3>{3, 32, 64}));
  EXPECT_EQ(config.preprocessing.resizing, Resizing::kFit);
  EXPECT_EQ(config.engine.calibration_table, "");
  EXPECT_EQ(config.results.of_class(2).top_k, 3);
}

TEST_F(ConfigSyntax, IgnoresOldKeysInYamlAsNvinferDoes) {
  const InferConfig config =
      read("property:\n  is-classifier: 1\nclass-attrs-all:\n  threshold: 0.9\n", "c.yml");
  EXPECT_EQ(config.results.type, NetworkType::kDetector);
  EXPECT_EQ(config.results.all_classes.pre_cluster_threshold, 0.2F);
  EXPECT_TRUE(log_.contains("c.yml:4: 'threshold' is ignored in YAML, as nvinfer does: use 'pre-cluster-"));
}

TEST_F(ConfigSyntax, NamesTheFaultsOfYaml) {
  EXPECT_TRUE(fails_with([&] { read("property:\n  a: 1\n\tb: 2\n", "c.yml"); }, "spaces, not tabs"));
  EXPECT_TRUE(fails_with([&] { read("property:\n  a:\xC2\xA0x\n  b: 2\n", "c.yml"); }, "no-break spaces"));
  EXPECT_TRUE(fails_with([&] { read("[property]\na=1\n", "c.yml"); }, "must not end in .yml"));
  EXPECT_TRUE(fails_with([&] { read("property:\n  a: 1\n", "c.txt"); }, "must end in .yml"));
  EXPECT_TRUE(says(check("property:\n  class-attrs-all:\n    topk: 1\n", "c.yml"), Severity::kWarning, 2,
                   "indented"));
  EXPECT_TRUE(says(check("property:\ninterval: 1\n", "c.yml"), Severity::kWarning, 2, "indented"));
}

TEST_F(ConfigSyntax, BoundsTheDepthAndAliasesOfYaml) {
  EXPECT_TRUE(
      fails_with([&] { read("property: " + std::string(100000, '['), "c.yml"); }, "nested too deeply"));
  EXPECT_TRUE(
      says(check("property: &a\n  b: *a\n", "c.yml"), Severity::kWarning, 2, "more than plain values"));
  std::string text = "property: &group\n  a: &text " + std::string(10000, 'x') + "\n";
  for (int i = 0; i < 100; ++i) text += fmt::format("  key{}: *text\n", i);
  for (int i = 0; i < 100; ++i) text += fmt::format("group{}: *group\n", i);
  EXPECT_TRUE(fails_with([&] { read(text, "c.yml"); }, "aliases stand for too much"));
}

TEST(LabelFile, SplitsLinesAndItems) {
  const test::TemporaryFolder folder;
  const LabelRows expected = {{"caf\xC3\xA9"}, {"red", "", "dark blue"}, {"#1"}};
  for (const std::string& text : {"caf\xC3\xA9\nred;;dark blue\n#1"s,
                                  "\xEF\xBB\xBF\r\n caf\xC3\xA9 \r\n \r\nred; ;\tdark blue;\r\n#1\r\n\r\n"s,
                                  utf16("caf\xE9\rred;;dark blue\r#1\r", true)}) {
    EXPECT_EQ(read_label_file(folder.write("labels.txt", text)), expected) << text;
  }
  const test::CapturedLog log;
  EXPECT_TRUE(read_label_file(folder.write("empty.txt", "")).empty());
  EXPECT_TRUE(log.contains("no labels"));
}

TEST(LabelFile, RefusesOtherEncodings) {
  const test::TemporaryFolder folder;
  EXPECT_TRUE(fails_with([&] { read_label_file(folder.write("l.txt", "car\ncaf\xE9\n")); },
                         "l.txt:2: the text is not UTF-8"));
  EXPECT_TRUE(fails_with([&] { read_label_file(folder / "none.txt"); }, "none.txt: cannot open"));
}

}  // namespace
}  // namespace kiln
