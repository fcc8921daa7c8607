// kilninfer's properties, and how it loads, shares and swaps its model.
#include <fmt/core.h>

#include <thread>

#include "base/file.h"
#include "gst/infer/rig.h"

namespace kiln::gst {
namespace {

using Properties = std::map<std::string, std::string>;

/// The errors of an element that must not start.
Words refusal_of(const Properties& properties) {
  Journal messages;
  GstElement* element = Rig::create_element(properties);
  record_messages(element, messages);
  EXPECT_EQ(gst_element_set_state(element, GST_STATE_PLAYING), GST_STATE_CHANGE_FAILURE);
  gst_element_set_state(element, GST_STATE_NULL);
  gst_object_unref(element);
  return messages.entries();
}

void record_updates(GstElement* element, Journal& journal) {
  const auto record = +[](GstElement*, int status, const char* path, Journal* updates) {
    updates->add(fmt::format("{} {}", status, std::filesystem::path(path).filename().string()));
  };
  g_signal_connect(element, "model-updated", G_CALLBACK(record), &journal);
}

std::string answer_to_red(Rig& rig) {
  rig.push(0, kRed);
  return answers_in(rig.pull().get()).at(0);
}

class InferModel : public ::testing::Test {
 protected:
  test::TemporaryFolder folder_;
  std::filesystem::path config_ = write_color_classifier(folder_, "colors");
};

TEST_F(InferModel, APropertyBeatsTheFileInEitherOrderAndTheRestReadAsTheFileSays) {
  const auto config =
      write_color_classifier(folder_, "set", "interval=3\noperate-on-class-ids=1;4\nprocess-mode=2");
  GstElement* element = Rig::create_element({{"interval", "7"}});
  g_object_set(element, "config-file-path", config.c_str(), "unique-id", 9U, "infer-on-gie-id", 5, nullptr);
  std::array<int, 5> numbers = {};
  gchar* classes = nullptr;
  g_object_get(element, "interval", &numbers[0], "unique-id", &numbers[1], "infer-on-gie-id", &numbers[2],
               "batch-size", &numbers[3], "process-mode", &numbers[4], "infer-on-class-ids", &classes,
               nullptr);
  EXPECT_EQ(numbers, (std::array{7, 9, 5, 4, 2}));
  EXPECT_STREQ(classes, "1:4");
  g_free(classes);
  gst_object_unref(element);

  Rig rig(config, {{"process-mode", "1"}, {"batch-size", "2"}});
  EXPECT_EQ(answer_to_red(rig), "red");
  EXPECT_TRUE(rig.engine_file().ends_with("_b2_cpu_fp32.engine")) << rig.engine_file();
}

TEST_F(InferModel, WhatCannotApplySaysSo) {
  Rig rig(config_, {{"input-tensor-meta", "true"}, {"strongly-typed", "false"}});
  g_object_set(rig.element(), "batch-size", 8U, nullptr);
  EXPECT_EQ(rig.messages.entries(),
            (Words{"warning: input-tensor-meta is set. No effect: kilninfer pre-processes the frames itself",
                   "warning: batch-size has no effect until a model is next loaded"}));
}

TEST_F(InferModel, AStartThatFailsPutsTheCauseOnTheBus) {
  const std::pair<Properties, std::string> cases[] = {
      {{}, "set config-file-path"},
      {{{"config-file-path", folder_ / "absent.txt"}}, "absent.txt"},
      {{{"config-file-path", write_color_classifier(folder_, "word", "interval=often")}}, "interval"},
      {{{"config-file-path", write_color_classifier(folder_, "lost", "model-file=gone.weights")}},
       "gone.weights"},
      {{{"config-file-path", config_}, {"infer-on-class-ids", "1:car"}},
       "infer-on-class-ids: expected class ids"},
      {{{"config-file-path", config_}, {"device", "abacus"}}, "abacus"},
      {{{"config-file-path", config_}, {"results-file", folder_.path()}}, "cannot write the results"}};
  for (const auto& [properties, cause] : cases) {
    const Words messages = refusal_of(properties);
    ASSERT_EQ(messages.size(), 1) << cause;
    EXPECT_TRUE(messages[0].starts_with("error: ") && messages[0].find(cause) != std::string::npos)
        << messages[0];
  }
}

TEST_F(InferModel, FourElementsThatStartTogetherShareOneEngineWhateverTheirThresholds) {
  std::array<std::unique_ptr<Rig>, 4> rigs;
  std::vector<std::jthread> starters;
  const auto strict =
      folder_.write("strict.txt", std::string(read_file(config_).bytes) + "classifier-threshold=0.9\n");
  for (int index = 0; index < 4; ++index) {
    starters.emplace_back([&, index] { rigs[index] = std::make_unique<Rig>(index == 3 ? strict : config_); });
  }
  starters.clear();
  for (const auto& rig : rigs) rig->push(0, kRed);
  for (const auto& rig : rigs) {
    EXPECT_EQ(answers_in(rig->pull().get()), rig == rigs[3] ? Words{} : Words{"red"});
    EXPECT_EQ(rig->stat("streams"), 4);
  }
}

TEST_F(InferModel, ANewConfigIsSwappedInWhileFramesFlow) {
  Journal updates;
  Rig rig(config_);
  record_updates(rig.element(), updates);
  EXPECT_EQ(answer_to_red(rig), "red");
  g_object_set(rig.element(), "config-file-path", write_color_classifier(folder_, "next", "", 1).c_str(),
               nullptr);
  while (updates.entries().empty()) {
    const std::string answer = answer_to_red(rig);
    ASSERT_TRUE(answer == "red" || answer == "blue");
  }
  EXPECT_EQ(updates.entries(), Words{"0 next.txt"});
  EXPECT_EQ(answer_to_red(rig), "blue");
}

TEST_F(InferModel, ANewEngineIsSwappedInAsItIs) {
  const std::string engine = Rig(write_color_classifier(folder_, "next", "", 2)).engine_file();
  const std::string bytes(read_file(engine).bytes);
  Journal updates;
  Rig rig(config_);
  record_updates(rig.element(), updates);
  g_object_set(rig.element(), "model-engine-file", engine.c_str(), nullptr);
  updates.wait_for("0 next");
  EXPECT_EQ(answer_to_red(rig), "green");
  EXPECT_EQ(read_file(engine).bytes, bytes);
}

TEST_F(InferModel, ASwapThatFailsLeavesTheModelRunning) {
  Journal updates;
  Rig rig(config_);
  record_updates(rig.element(), updates);
  g_object_set(rig.element(), "config-file-path", (folder_ / "absent.txt").c_str(), nullptr);
  updates.wait_for("1 absent.txt");
  rig.messages.wait_for("warning: the model stays as it was");
  EXPECT_EQ(answer_to_red(rig), "red");
}

TEST_F(InferModel, TheLastOfManySwapsWinsEvenIfTheElementStopsMeanwhile) {
  const auto next = write_color_classifier(folder_, "next", "", 1);
  Rig rig(config_);
  for (int swap = 0; swap < 5; ++swap) {
    g_object_set(rig.element(), "config-file-path", (swap % 2 == 0 ? next : config_).c_str(), nullptr);
  }
  gst_element_set_state(rig.element(), GST_STATE_READY);
  EXPECT_EQ(rig.engine_file(), "");
  gst_element_set_state(rig.element(), GST_STATE_PLAYING);
  EXPECT_NE(rig.engine_file().find("next"), std::string::npos);
}

}  // namespace
}  // namespace kiln::gst
