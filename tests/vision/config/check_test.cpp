// What check_config() reports.
#include <algorithm>

#include "config_files.h"

namespace kiln {
namespace {

class ConfigCheck : public test::ConfigFiles {
 protected:
  ConfigReport check_files(const std::string& lines) const {
    return check("[property]\n" + lines, "config.txt", ConfigChecks::kSyntaxAndFiles);
  }

  /// "VALUE@LINE", or nothing if it is not listed.
  static std::string shown(const ConfigReport& report, std::string_view key) {
    const auto found = std::ranges::find(report.settings, key, &ConfigReport::Setting::key);
    return found != report.settings.end() ? fmt::format("{}@{}", found->value, found->line) : "";
  }
};

TEST_F(ConfigCheck, IdleKeysAreJudgedAfterOverrides) {
  OverridableConfig file = read_overridable_config(
      folder_.write("config.txt", "[property]\nonnx-file=m.onnx\noperate-on-class-ids=5\ninterval=2\n"));
  file.config.schedule.is_secondary = true;
  file.log_idle_keys(file.config);
  EXPECT_FALSE(log_.contains("'operate-on-class-ids' has no effect")) << log_.text();
  EXPECT_TRUE(log_.contains("'interval' has no effect")) << log_.text();
}

TEST_F(ConfigCheck, BinaryBytesAreNotCalledEmpty) {
  EXPECT_TRUE(test::fails_with([&] { read(std::string("[property]\n\0\n", 13)); }, "not a text file"));
}

TEST_F(ConfigCheck, SuggestsWhatAKeyOrGroupMeant) {
  const ConfigReport report = check(
      "[property]\nintervall=5\nBatch-Size=4\ntopk=3\nnum_detected_classes=2\nunique-id=1\nzebra=1\n"
      "[class-attrs-all]\nmin-boxes=3\nclustermode=2\n[class-attr-1]\n");
  EXPECT_TRUE(
      says(report, Severity::kWarning, 2, "unknown key 'intervall' is ignored; did you mean 'interval'?"));
  EXPECT_TRUE(says(report, Severity::kWarning, 3, "case matters; did you mean 'batch-size'?"));
  EXPECT_TRUE(says(report, Severity::kWarning, 4, "it belongs in [class-attrs-all]"));
  EXPECT_TRUE(says(report, Severity::kWarning, 5, "'num-detected-classes'?"));
  EXPECT_TRUE(says(report, Severity::kWarning, 6, "'gie-unique-id'?"));
  EXPECT_TRUE(says(report, Severity::kWarning, 7, "'zebra' is ignored"));
  EXPECT_FALSE(says(report, Severity::kWarning, 7, "did you mean"));
  EXPECT_TRUE(says(report, Severity::kWarning, 9, "'minBoxes'?"));
  EXPECT_TRUE(says(report, Severity::kWarning, 10, "'cluster-mode' in [property]?"));
  EXPECT_TRUE(says(report, Severity::kWarning, 11, "[class-attrs-1]?"));
  EXPECT_EQ(errors_in(report), 0);
  EXPECT_EQ(shown(report, "interval"), "0@0");
  EXPECT_EQ(shown(report, "batch-size"), "1@0");
}

TEST_F(ConfigCheck, NotesKeysThatHaveNoEffect) {
  const ConfigReport report = check(
      "[property]\nprocess-mode=2\ninterval=3\nclassifier-threshold=0.5\nenable-dla=1\ninput-tensor-from-"
      "meta=0\n"
      "cluster-mode=2\n[class-attrs-all]\neps=0.2\n");
  EXPECT_TRUE(says(report, Severity::kNote, 3, "'interval' has no effect"));
  EXPECT_TRUE(says(report, Severity::kNote, 4, "it is for classifiers"));
  EXPECT_TRUE(says(report, Severity::kWarning, 5, "'enable-dla' is not supported"));
  EXPECT_FALSE(says(report, Severity::kWarning, 6, ""));
  EXPECT_TRUE(says(report, Severity::kNote, 9, "'eps' has no effect"));
  EXPECT_EQ(shown(report, "interval"), "");
}

TEST_F(ConfigCheck, ShowsWhatTakesEffectUnderTodaysNames) {
  const ConfigReport report = check(
      "[property]\ninput-dims=3;4;5;0\nnet-scale-factor=-1\n[class-attrs-all]\nthreshold=0.25\ntopk=300\n");
  EXPECT_EQ(shown(report, "infer-dims"), "3;4;5@2");
  EXPECT_EQ(shown(report, "net-scale-factor"), "1@0");
  EXPECT_EQ(shown(report, "cluster-mode"), "2@0");
  EXPECT_EQ(shown(report, "pre-cluster-threshold"), "0.25@5");
  EXPECT_EQ(shown(report, "topk"), "20@0");
}

TEST_F(ConfigCheck, SaysWhatIsNoNvinferConfig) {
  EXPECT_TRUE(
      says(check("[application]\n[primary-gie]\nconfig-file=pgie.txt"), Severity::kError, 0,
           "a deepstream-app config; give the nvinfer config that a config-file key names: pgie.txt"));
  EXPECT_TRUE(says(check("[net]\nwidth=1\n"), Severity::kError, 0, "needs a [property] group"));
  EXPECT_TRUE(says(check("[Property]\n"), Severity::kError, 1, "case matters; did you mean [property]?"));
}

TEST_F(ConfigCheck, LooksForTheFilesThatAreNeeded) {
  const std::string lines =
      "proto-file=p\nmodel-file=m\nlabelfile-path=l\nmean-file=n\ncustom-lib-path=c\nparse-bbox-func-name="
      "Mine\n"
      "network-mode=1\nint8-calib-file=t\n";
  EXPECT_EQ(errors_in(check("[property]\n" + lines)), 0);
  const ConfigReport report = check_files(lines);
  for (const int line : {2, 3, 4, 5, 6}) EXPECT_TRUE(says(report, Severity::kError, line, "cannot open"));
  EXPECT_TRUE(says(report, Severity::kWarning, 9, "the engine will be FP16"));
  EXPECT_EQ(errors_in(report), 5);
}

TEST_F(ConfigCheck, NeedsAModelOrAnEngine) {
  folder_.write("m.onnx", "x");
  folder_.write("trt.engine", "ftrt....");
  folder_.write("our.engine", std::string("KILNENG\0", 8));
  EXPECT_EQ(errors_in(check_files("onnx-file=m.onnx\nmodel-engine-file=none\ncustom-lib-path=none\n"
                                  "parse-bbox-func-name=NvDsInferParseYolo")),
            0);
  EXPECT_TRUE(
      says(check_files("onnx-file=m.onnx\nmodel-engine-file=trt.engine"), Severity::kNote, 3, "left alone"));
  EXPECT_EQ(errors_in(check_files("model-engine-file=our.engine")), 0);
  EXPECT_TRUE(
      says(check_files("onnx-file=none\nmodel-engine-file=our.engine"), Severity::kWarning, 2, "unchecked"));
  EXPECT_TRUE(says(check_files("model-engine-file=trt.engine"), Severity::kError, 2, "a TensorRT engine"));
  EXPECT_TRUE(says(check_files("model-engine-file=none"), Severity::kError, 2, "cannot open"));
  EXPECT_TRUE(says(check_files(""), Severity::kError, 0, "no model is named"));
}

}  // namespace
}  // namespace kiln
