#include "gst/infer/rig.h"

#include <fmt/core.h>

#include "gst/regions.h"

namespace kiln::gst {
namespace {

GstPadProbeReturn record_output(GstPad*, GstPadProbeInfo* info, gpointer journal) {
  const auto add = [&](std::string entry) { static_cast<Journal*>(journal)->add(std::move(entry)); };
  if (GST_IS_BUFFER(info->data)) {
    add(std::to_string(GST_BUFFER_PTS(info->data) / kFrameTime));
  } else if (GST_IS_EVENT(info->data) && GST_EVENT_IS_SERIALIZED(info->data)) {
    // The harness sends this one before the probe is there, so it may or may not be seen.
    if (GST_EVENT_TYPE(info->data) != GST_EVENT_STREAM_START) add(GST_EVENT_TYPE_NAME(info->data));
  } else if (GST_IS_QUERY(info->data) && GST_QUERY_IS_SERIALIZED(info->data) &&
             (info->type & GST_PAD_PROBE_TYPE_PUSH) != 0) {
    add(GST_QUERY_TYPE_NAME(info->data));
  }
  return GST_PAD_PROBE_OK;
}

GstBusSyncReply record_message(GstBus*, GstMessage* message, gpointer journal) {
  GError* error = nullptr;
  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR) gst_message_parse_error(message, &error, nullptr);
  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_WARNING) gst_message_parse_warning(message, &error, nullptr);
  if (error) {
    static_cast<Journal*>(journal)->add(
        fmt::format("{}: {}", GST_MESSAGE_TYPE_NAME(message), error->message));
    g_error_free(error);
  }
  gst_message_unref(message);
  return GST_BUS_DROP;
}

using Structure = std::unique_ptr<GstStructure, decltype(&gst_structure_free)>;

Structure stats_of(GstElement* element) {
  GstStructure* stats = nullptr;
  g_object_get(element, "stats", &stats, nullptr);
  return {stats, gst_structure_free};
}

}  // namespace

std::filesystem::path write_color_classifier(const test::TemporaryFolder& folder, const std::string& name,
                                             const std::string& keys, int shift) {
  folder.write(name + ".cfg",
               "[net]\nwidth=8\nheight=8\nchannels=3\n"
               "[convolutional]\nfilters=3\nsize=1\nstride=1\nactivation=linear\n[avgpool]\n");
  struct {
    int32_t header[5] = {0, 2, 0, 0, 0};
    float biases[3] = {};
    float filters[3][3] = {};
  } weights;
  for (int filter = 0; filter < 3; ++filter) weights.filters[filter][(filter + shift) % 3] = 1;
  folder.write(name + ".weights", {reinterpret_cast<const char*>(&weights), sizeof weights});
  folder.write("labels.txt", "red;green;blue\n");
  return folder.write(name + ".txt", fmt::format("[property]\ngie-unique-id=2\nnetwork-type=1\nbatch-size=4\n"
                                                 "custom-network-config={0}.cfg\nmodel-file={0}.weights\n"
                                                 "net-scale-factor=0.00392156862745098\n"
                                                 "labelfile-path=labels.txt\n{1}\n",
                                                 name, keys));
}

std::string caps_of(const std::string& format, int width, int height) {
  return fmt::format("video/x-raw,format={},width={},height={},framerate=10/1", format, width, height);
}

Owned<GstBuffer> create_frame(int index, Rgb color, int width, int height) {
  const int stride = GST_ROUND_UP_4(3 * width);
  Owned<GstBuffer> buffer(gst_buffer_new_allocate(nullptr, stride * height, nullptr));
  paint(buffer.get(), stride, {0, 0, width, height}, color);
  GST_BUFFER_PTS(buffer.get()) = index * kFrameTime;
  return buffer;
}

void paint(GstBuffer* buffer, int stride, const Rectangle& part, Rgb color) {
  GstMapInfo map;
  ASSERT_TRUE(gst_buffer_map(buffer, &map, GST_MAP_WRITE));
  for (int y = part.y; y < part.y + part.height; ++y) {
    for (int x = part.x; x < part.x + part.width; ++x)
      std::ranges::copy(color, map.data + y * stride + 3 * x);
  }
  gst_buffer_unmap(buffer, &map);
}

Words answers_in(GstBuffer* buffer) {
  Words answers;
  for (Region* region : regions_of(buffer)) {
    const GstStructure* answer = gst_video_region_of_interest_meta_get_param(region, "classification");
    answers.emplace_back(answer ? gst_structure_get_string(answer, "label") : "");
  }
  return answers;
}

double score_in(GstBuffer* buffer) {
  double score = 0;
  gst_structure_get_double(
      gst_video_region_of_interest_meta_get_param(regions_of(buffer).at(0), "classification"), "confidence",
      &score);
  return score;
}

void Journal::add(std::string entry) {
  const std::lock_guard lock(mutex_);
  entries_.push_back(std::move(entry));
  changed_.notify_all();
}

void Journal::wait_for(const std::string& part) {
  std::unique_lock lock(mutex_);
  const auto has_part = [&](const std::string& entry) { return entry.find(part) != std::string::npos; };
  EXPECT_TRUE(changed_.wait_for(lock, std::chrono::seconds(30),
                                [&] { return std::ranges::any_of(entries_, has_part); }))
      << "no '" << part << "' in " << ::testing::PrintToString(entries_);
}

Words Journal::entries() {
  const std::lock_guard lock(mutex_);
  return entries_;
}

void record_messages(GstElement* element, Journal& journal) {
  GstBus* bus = gst_bus_new();
  gst_bus_set_sync_handler(bus, record_message, &journal, nullptr);
  gst_element_set_bus(element, bus);
  gst_object_unref(bus);
}

GstElement* Rig::create_element(const std::map<std::string, std::string>& properties) {
  auto* element = GST_ELEMENT(gst_object_ref_sink(gst_element_factory_make("kilninfer", nullptr)));
  g_object_set(element, "device", "cpu", "threads", 1U, nullptr);
  for (const auto& [name, value] : properties) {
    gst_util_set_object_arg(G_OBJECT(element), name.c_str(), value.c_str());
  }
  return element;
}

Rig::Rig(const std::filesystem::path& config, const std::map<std::string, std::string>& properties) {
  GstElement* element = create_element(properties);
  g_object_set(element, "config-file-path", config.c_str(), nullptr);
  record_messages(element, messages);
  if (gst_element_set_state(element, GST_STATE_PLAYING) != GST_STATE_CHANGE_SUCCESS) {
    throw std::runtime_error(::testing::PrintToString(messages.entries()));
  }
  const auto types =
      GstPadProbeType(GST_PAD_PROBE_TYPE_DATA_DOWNSTREAM | GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM);
  harness = gst_harness_new_with_element(element, "sink", "src");
  gst_pad_add_probe(harness->sinkpad, types, record_output, &output, nullptr);
  gst_object_unref(element);
  gst_harness_set_src_caps_str(harness, caps_of("RGB", 16, 16).c_str());
}

Rig::~Rig() { gst_harness_teardown(harness); }

void Rig::send_segment(GstClockTime start) {
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  segment.start = segment.time = start;
  EXPECT_TRUE(send(gst_event_new_segment(&segment)));
}

void Rig::flush() {
  EXPECT_TRUE(send(gst_event_new_flush_start()));
  EXPECT_TRUE(send(gst_event_new_flush_stop(TRUE)));
  send_segment();
}

Owned<GstBuffer> Rig::pull() {
  Owned<GstBuffer> buffer(gst_harness_pull(harness));
  if (!buffer) throw std::runtime_error("no buffer came: " + ::testing::PrintToString(messages.entries()));
  return buffer;
}

int64_t Rig::stat(const char* name) const {
  GValue number = G_VALUE_INIT;
  g_value_transform(gst_structure_get_value(stats_of(element()).get(), name),
                    g_value_init(&number, G_TYPE_INT64));
  return g_value_get_int64(&number);
}

std::string Rig::engine_file() const {
  return gst_structure_get_string(stats_of(element()).get(), "engine-file");
}

}  // namespace kiln::gst
