// Buffers, events and queries on their way through kilninfer.
#include <future>

#include "gst/infer/rig.h"

namespace kiln::gst {
namespace {

using namespace std::chrono_literals;

/// Makes a stream wait for an active sibling for longer than any test runs.
const std::map<std::string, std::string> kPatient = {{"batch-timeout", "3600000"}};
const Words kOpening = {"caps", "segment"};

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class InferFlow : public ::testing::Test {
 protected:
  /// A sibling that has sent one frame and then stalls. The next partial batch waits for it.
  std::unique_ptr<Rig> stalled_sibling() {
    auto sibling = std::make_unique<Rig>(config_);
    sibling->push(0);
    sibling->pull();
    return sibling;
  }

  test::TemporaryFolder folder_;
  std::filesystem::path config_ = write_color_classifier(folder_, "colors");
};

TEST_F(InferFlow, FramesLeaveInOrderWithTheirOwnResultsAndPixels) {
  Rig rig(config_);
  const std::array<Rgb, 3> colors = {kRed, kGreen, kBlue};
  const Words names = {"red", "green", "blue"};
  std::vector<Owned<GstBuffer>> sent;
  for (int index = 0; index < 30; ++index) {
    sent.push_back(create_frame(index, colors[index % 3]));
    ASSERT_EQ(rig.push(Owned<GstBuffer>(gst_buffer_ref(sent.back().get()))), GST_FLOW_OK);
  }
  for (int index = 0; index < 30; ++index) {
    const Owned<GstBuffer> buffer = rig.pull();
    EXPECT_EQ(GST_BUFFER_PTS(buffer.get()), index * kFrameTime);
    EXPECT_EQ(answers_in(buffer.get()), Words{names[index % 3]});
    EXPECT_EQ(gst_buffer_peek_memory(buffer.get(), 0), gst_buffer_peek_memory(sent[index].get(), 0));
    EXPECT_EQ(answers_in(sent[index].get()), Words{}) << "another owner's buffer was written to";
  }
  EXPECT_EQ(rig.stat("frames"), 30);
}

TEST_F(InferFlow, ACapsChangeAppliesFromItsPlaceAmongFramesInFlight) {
  const auto sibling = stalled_sibling();
  Rig rig(config_, kPatient);
  rig.push(0, kRed);
  gst_harness_set_src_caps_str(rig.harness, caps_of("BGR", 30, 20).c_str());
  rig.push(create_frame(1, kRed, 30, 20));
  sibling->push(1);
  EXPECT_EQ(answers_in(rig.pull().get()), Words{"red"});
  EXPECT_EQ(answers_in(rig.pull().get()), Words{"blue"});
  EXPECT_EQ(rig.output.entries(), (kOpening + Words{"0", "caps", "segment", "1"}));
  EXPECT_EQ(rig.stat("largest-batch"), 3);
}

TEST_F(InferFlow, EventsAndQueriesKeepTheirPlace) {
  const auto sibling = stalled_sibling();
  Rig rig(config_, {{"batch-timeout", "50"}});
  rig.push(0);
  const Owned<GstQuery> drain(gst_query_new_drain());
  gst_pad_peer_query(rig.harness->srcpad, drain.get());
  rig.push(1);
  rig.send(gst_event_new_gap(2 * kFrameTime, kFrameTime));
  rig.push(3);
  rig.send(gst_event_new_eos());
  rig.output.wait_for("eos");
  EXPECT_EQ(rig.output.entries(), (kOpening + Words{"0", "drain", "1", "gap", "3", "eos"}));
}

TEST_F(InferFlow, AFlushDropsWaitingFramesButKeepsTheirCaps) {
  const auto sibling = stalled_sibling();
  Rig rig(config_, kPatient);
  rig.output.wait_for("segment");
  const Owned<GstBuffer> dropped = create_frame(0, kRed);
  rig.push(Owned<GstBuffer>(gst_buffer_ref(dropped.get())));
  gst_harness_set_src_caps_str(rig.harness, caps_of("BGR", 16, 16).c_str());
  EXPECT_TRUE(rig.send(gst_event_new_flush_start()));
  EXPECT_EQ(rig.push(1), GST_FLOW_FLUSHING);
  EXPECT_TRUE(rig.send(gst_event_new_flush_stop(TRUE)));
  EXPECT_EQ(GST_MINI_OBJECT_REFCOUNT_VALUE(dropped.get()), 1);

  rig.send_segment();
  rig.push(2, kRed);
  sibling->push(1);
  EXPECT_EQ(answers_in(rig.pull().get()), Words{"blue"});
  EXPECT_EQ(rig.output.entries(), (kOpening + Words{"caps", "segment", "2"}));
}

TEST_F(InferFlow, AFlushFreesAnUpstreamThatIsBlocked) {
  Rig rig(config_);
  GstPad* source = GST_PAD_PEER(rig.harness->sinkpad);
  const gulong block =
      gst_pad_add_probe(source, GstPadProbeType(GST_PAD_PROBE_TYPE_BLOCK | GST_PAD_PROBE_TYPE_BUFFER),
                        nullptr, nullptr, nullptr);
  auto upstream = std::async(std::launch::async, [&] {
    int sent = 0;
    while (rig.push(sent) == GST_FLOW_OK) ++sent;
    return sent;
  });
  EXPECT_EQ(upstream.wait_for(100ms), std::future_status::timeout);
  rig.send(gst_event_new_flush_start());
  EXPECT_LE(upstream.get(), 9) << "two batches of four, and one frame at the pad";
  gst_pad_remove_probe(source, block);
  rig.send(gst_event_new_flush_stop(TRUE));
  rig.send_segment();
  rig.push(50);
  EXPECT_EQ(GST_BUFFER_PTS(rig.pull().get()), 50 * kFrameTime);
}

TEST_F(InferFlow, ASeekGoesUpstreamAndRestartsAnEndedStreamAndItsInterval) {
  Rig rig(config_, {{"interval", "5"}});
  for (int index = 0; index < 12; ++index) rig.push(index);
  rig.push(12);
  rig.send(gst_event_new_eos());
  for (int index = 0; index <= 12; ++index) EXPECT_EQ(answers_in(rig.pull().get()).size(), index % 6 == 0);
  rig.output.wait_for("eos");

  gst_harness_push_upstream_event(
      rig.harness, gst_event_new_seek(1, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, GST_SEEK_TYPE_SET,
                                      3 * kFrameTime, GST_SEEK_TYPE_NONE, 0));
  bool has_arrived = false;
  while (const Owned<GstEvent> event{gst_harness_try_pull_upstream_event(rig.harness)}) {
    has_arrived |= GST_EVENT_TYPE(event.get()) == GST_EVENT_SEEK;
  }
  EXPECT_TRUE(has_arrived);
  rig.flush();
  EXPECT_EQ(rig.push(3, kGreen), GST_FLOW_OK);
  EXPECT_EQ(answers_in(rig.pull().get()), Words{"green"});
}

TEST_F(InferFlow, SeeksInARunningPipelineNeitherHangNorLoseTheEnd) {
  GstElement* pipeline = gst_parse_launch(
      "videotestsrc name=source pattern=green ! video/x-raw,format=NV12,width=32,height=32,framerate=10/1 ! "
      "kilninfer name=infer device=cpu threads=1 ! fakesink name=sink",
      nullptr);
  if (!pipeline || GST_BIN_NUMCHILDREN(pipeline) < 4) GTEST_SKIP() << "videotestsrc is not installed";
  gst_child_proxy_set(GST_CHILD_PROXY(pipeline), "infer::config-file-path", config_.c_str(), nullptr);
  for (int round = 0; round < 20; ++round) {
    gst_element_set_state(pipeline, round % 3 == 0 ? GST_STATE_PAUSED : GST_STATE_PLAYING);
    ASSERT_EQ(gst_element_get_state(pipeline, nullptr, nullptr, 30 * GST_SECOND), GST_STATE_CHANGE_SUCCESS);
    EXPECT_TRUE(gst_element_seek_simple(pipeline, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, round * GST_SECOND));
    if (round % 7 == 6) gst_element_set_state(pipeline, GST_STATE_READY);
  }
  gst_element_get_state(pipeline, nullptr, nullptr, 30 * GST_SECOND);
  EXPECT_TRUE(gst_element_seek(pipeline, 1, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, GST_SEEK_TYPE_SET, 0,
                               GST_SEEK_TYPE_SET, GST_SECOND));
  const Owned<GstMessage> end(gst_bus_timed_pop_filtered(
      GST_ELEMENT_BUS(pipeline), 30 * GST_SECOND, GstMessageType(GST_MESSAGE_EOS | GST_MESSAGE_ERROR)));
  ASSERT_TRUE(end && GST_MESSAGE_TYPE(end.get()) == GST_MESSAGE_EOS);
  GstSample* last = nullptr;
  gst_child_proxy_get(GST_CHILD_PROXY(pipeline), "sink::last-sample", &last, nullptr);
  EXPECT_EQ(answers_in(gst_sample_get_buffer(Owned<GstSample>(last).get())), Words{"green"});
  gst_element_set_state(pipeline, GST_STATE_NULL);
  gst_object_unref(pipeline);
}

TEST_F(InferFlow, TheEndOfTheStreamSendsAPartialBatch) {
  const auto sibling = stalled_sibling();
  Rig rig(config_, kPatient);
  for (int index = 0; index < 3; ++index) rig.push(index);
  rig.send(gst_event_new_eos());
  sibling->send(gst_event_new_eos());
  rig.output.wait_for("eos");
  EXPECT_EQ(rig.output.entries(), (kOpening + Words{"0", "1", "2", "eos"}));
  EXPECT_EQ(rig.stat("batches"), 2);
  EXPECT_EQ(rig.stat("largest-batch"), 3);
}

TEST_F(InferFlow, AStalledSiblingCostsOneTimeout) {
  const auto sibling = stalled_sibling();
  Rig rig(config_, {{"batch-timeout", "40"}});
  EXPECT_EQ(rig.stat("streams"), 2);
  const auto start = std::chrono::steady_clock::now();
  rig.push(0);
  rig.pull();
  EXPECT_GE(std::chrono::steady_clock::now() - start, 40ms);

  g_object_set(rig.element(), "batch-timeout", 3600000U, nullptr);
  for (int index = 1; index < 6; ++index) {
    rig.push(index);
    EXPECT_EQ(answers_in(rig.pull().get()), Words{"red"});
  }
}

TEST_F(InferFlow, ASiblingThatFlushesOrStopsCostsNone) {
  auto sibling = stalled_sibling();
  Rig rig(config_, kPatient);
  rig.push(0);
  sibling->flush();
  rig.pull();

  sibling->push(1);
  sibling->pull();
  rig.push(1);
  sibling.reset();
  rig.pull();
  EXPECT_EQ(rig.stat("streams"), 1);
}

TEST_F(InferFlow, StopsWithFramesInFlightAndStartsAgain) {
  const auto sibling = stalled_sibling();
  Rig rig(config_, kPatient);
  for (const GstState state : {GST_STATE_READY, GST_STATE_NULL}) {
    rig.push(0);
    ASSERT_EQ(gst_element_set_state(rig.element(), state), GST_STATE_CHANGE_SUCCESS);
    EXPECT_EQ(sibling->stat("streams"), 1);
    EXPECT_EQ(rig.push(1), GST_FLOW_FLUSHING);
    ASSERT_EQ(gst_element_set_state(rig.element(), GST_STATE_PLAYING), GST_STATE_CHANGE_SUCCESS);
    rig.send(gst_event_new_stream_start("again"));
    gst_harness_set_src_caps_str(rig.harness, caps_of("RGB", 16, 16).c_str());
  }
  rig.push(2, kBlue);
  sibling->push(1);
  EXPECT_EQ(answers_in(rig.pull().get()), Words{"blue"});
}

TEST_F(InferFlow, AnEventThatMeetsAStoppingElementIsNoError) {
  Rig rig(config_);
  // The source pad is the first to be deactivated.
  gst_pad_set_active(GST_PAD_PEER(rig.harness->sinkpad), FALSE);
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  rig.send(gst_event_new_segment(&segment));
  EXPECT_EQ(rig.push(0), GST_FLOW_FLUSHING);
}

TEST_F(InferFlow, ReportsTheTimeoutAsLatency) {
  Rig rig(config_);
  gst_harness_set_upstream_latency(rig.harness, 7 * GST_MSECOND);
  EXPECT_EQ(gst_harness_query_latency(rig.harness), 17 * GST_MSECOND);
  g_object_set(rig.element(), "batch-timeout", 25U, nullptr);
  EXPECT_EQ(gst_harness_query_latency(rig.harness), 32 * GST_MSECOND);
}

TEST_F(InferFlow, AsksUpstreamForTheBuffersThatItHolds) {
  Rig rig(config_);
  const Owned<GstCaps> caps(gst_caps_from_string(caps_of("RGB", 16, 16).c_str()));
  const Owned<GstQuery> query(gst_query_new_allocation(caps.get(), TRUE));
  ASSERT_TRUE(gst_pad_peer_query(rig.harness->srcpad, query.get()));
  guint size = 0;
  guint least = 0;
  gst_query_parse_nth_allocation_pool(query.get(), 0, nullptr, &size, &least, nullptr);
  EXPECT_EQ(size, 16 * 16 * 3);
  EXPECT_EQ(least, 9);
  EXPECT_FALSE(gst_query_find_allocation_meta(query.get(), GST_VIDEO_META_API_TYPE, nullptr))
      << "downstream could not read other strides";
}

TEST_F(InferFlow, DownstreamsRefusalReachesUpstreamOrElseTheBus) {
  Rig rig(config_);
  gst_pad_set_chain_function(rig.harness->sinkpad, [](GstPad*, GstObject*, GstBuffer* buffer) {
    gst_buffer_unref(buffer);
    return GST_FLOW_NOT_NEGOTIATED;
  });
  GstFlowReturn flow = GST_FLOW_OK;
  for (int index = 0; index < 12 && flow == GST_FLOW_OK; ++index) flow = rig.push(index);
  EXPECT_EQ(flow, GST_FLOW_NOT_NEGOTIATED);

  rig.flush();
  const auto sibling = stalled_sibling();
  g_object_set(rig.element(), "batch-timeout", 3600000U, nullptr);
  EXPECT_EQ(rig.push(0), GST_FLOW_OK);
  rig.send(gst_event_new_eos());
  sibling->send(gst_event_new_eos());
  rig.messages.wait_for("error: ");
}

TEST_F(InferFlow, AShortBufferIsAnErrorOnTheBus) {
  Rig rig(config_);
  EXPECT_EQ(rig.push(create_frame(0, kRed, 8, 8)), GST_FLOW_ERROR);
  rig.messages.wait_for("error: cannot read a buffer of 192 bytes as a 16x16 RGB frame");
}

TEST_F(InferFlow, AnErrorOnTheTaskIsPostedOnceAndStopsUpstream) {
  Rig rig(config_, {{"results-file", "/dev/full"}});
  GstFlowReturn flow = GST_FLOW_OK;
  for (int index = 0; index < 12 && flow == GST_FLOW_OK; ++index) flow = rig.push(index);
  EXPECT_EQ(flow, GST_FLOW_ERROR);
  rig.send(gst_event_new_eos());
  rig.output.wait_for("eos");
  EXPECT_EQ(rig.messages.entries(),
            Words{"error: /dev/full: cannot write the results: No space left on device"});
}

}  // namespace
}  // namespace kiln::gst
