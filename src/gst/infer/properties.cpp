#include "gst/infer/properties.h"

#include <fmt/core.h>

#include <charconv>
#include <functional>

namespace kiln::gst {
namespace {

using Effect = InferProperties::Effect;

constexpr guint kConfigFile = 1;
constexpr guint kEngineFile = 2;
constexpr int kDefaultUniqueId = 15;
constexpr int kPrimary = 1;
constexpr int kSecondary = 2;

constexpr auto kFixed = GParamFlags(G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY);
constexpr auto kLive = GParamFlags(G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_PLAYING);

std::string text_of(const GValue* value) {
  const char* text = g_value_get_string(value);
  return text ? text : "";
}

// How each kind of setting is read from a property, and shown in one.

void read(const GValue* value, bool& flag) { flag = g_value_get_boolean(value); }
void show(bool flag, GValue* value) { g_value_set_boolean(value, flag); }

void read(const GValue* value, int& number) { number = static_cast<int>(g_value_get_uint(value)); }
void show(int number, GValue* value) { g_value_set_uint(value, number); }

void read(const GValue* value, std::chrono::milliseconds& time) {
  time = std::chrono::milliseconds(g_value_get_uint(value));
}
void show(std::chrono::milliseconds time, GValue* value) { g_value_set_uint(value, time.count()); }

void read(const GValue* value, std::optional<int>& id) {
  id = g_value_get_int(value) < 0 ? std::nullopt : std::optional(g_value_get_int(value));
}
void show(const std::optional<int>& id, GValue* value) { g_value_set_int(value, id.value_or(-1)); }

void read(const GValue* value, std::string& text) {
  if (!text_of(value).empty()) text = text_of(value);
}
void show(const std::string& text, GValue* value) {
  g_value_set_string(value, text.empty() ? nullptr : text.c_str());
}

void read(const GValue* value, std::filesystem::path& path) {
  if (!text_of(value).empty()) path = std::filesystem::absolute(text_of(value));
}
void show(const std::filesystem::path& path, GValue* value) { show(path.string(), value); }

void read(const GValue* value, std::set<int>& ids) {
  const std::string text = text_of(value);
  ids.clear();
  for (size_t start = 0; (start = text.find_first_not_of(":; ", start)) != std::string::npos;) {
    int id = 0;
    const auto [end, error] = std::from_chars(&text[start], text.data() + text.size(), id);
    if (error != std::errc() || id < 0) {
      throw Error(Fault::kInput, fmt::format("expected class ids such as 0:2:5, but found '{}'", text));
    }
    ids.insert(id);
    start = end - text.data();
  }
}
void show(const std::set<int>& ids, GValue* value) {
  std::string text;
  for (const int id : ids) text += fmt::format("{}{}", text.empty() ? "" : ":", id);
  g_value_set_string(value, text.c_str());
}

struct Property {
  GParamSpec* spec = nullptr;
  Effect effect = Effect::kWaitsForLoad;
  /// Both are empty for a property that has no effect.
  std::function<void(const GValue*, InferSettings&)> read;
  std::function<void(InferSettings&, GValue*)> show;
};

/// `field` gives a reference to the setting.
template <class Field>
Property bound(GParamSpec* spec, Field field, Effect effect = Effect::kWaitsForLoad) {
  return {spec, effect, [=](const GValue* value, InferSettings& settings) { read(value, field(settings)); },
          [=](InferSettings& settings, GValue* value) { show(field(settings), value); }};
}

#define KILN_SETTING(member) ([](InferSettings & settings) -> auto& { return settings.member; })

GParamSpec* text_spec(const char* name, const char* help, const char* initial = nullptr,
                      GParamFlags flags = kFixed) {
  return g_param_spec_string(name, name, help, initial, flags);
}

GParamSpec* number_spec(const char* name, const char* help, guint least, guint most, guint initial,
                        GParamFlags flags = kFixed) {
  return g_param_spec_uint(name, name, help, least, most, initial, flags);
}

GParamSpec* flag_spec(const char* name, const char* help, bool initial = false) {
  return g_param_spec_boolean(name, name, help, initial, kFixed);
}

Property process_mode() {
  static constexpr GEnumValue kModes[] = {
      {kPrimary, "Whole frames", "primary"}, {kSecondary, "Another element's objects", "secondary"}, {}};
  const GType type = g_enum_register_static("KilnInferProcessMode", kModes);
  return {g_param_spec_enum("process-mode", "process-mode", "What the network sees", type, kPrimary, kFixed),
          Effect::kWaitsForLoad,
          [](const GValue* value, InferSettings& settings) {
            settings.config.schedule.is_secondary = g_value_get_enum(value) == kSecondary;
          },
          [](InferSettings& settings, GValue* value) {
            g_value_set_enum(value, settings.config.schedule.is_secondary ? kSecondary : kPrimary);
          }};
}

Property interval() {
  return {number_spec("interval", "Frames to skip after each one that is inferred", 0, G_MAXINT, 0, kLive),
          Effect::kChangesPace,
          [](const GValue* value, InferSettings& settings) { read(value, settings.pace.interval.emplace()); },
          [](InferSettings& settings, GValue* value) { show(settings.config.schedule.interval, value); }};
}

Property without_effect(GParamSpec* spec) { return {spec, Effect::kNone}; }

/// By id, less one.
const std::vector<Property>& properties() {
  static constexpr const char* kUseTensorMeta = "No effect: for the raw outputs, set output-tensor-meta";
  static const std::vector<Property> table = {
      bound(text_spec("config-file-path", "An nvinfer config file, INI or YAML", nullptr, kLive),
            KILN_SETTING(config.path), Effect::kSwapsModel),
      bound(text_spec("model-engine-file", "The engine to load, or where to write it", nullptr, kLive),
            KILN_SETTING(config.engine.engine_file), Effect::kSwapsModel),
      bound(number_spec("unique-id", "Marks this element's results", 0, G_MAXINT, kDefaultUniqueId),
            KILN_SETTING(config.id)),
      process_mode(),
      bound(number_spec("batch-size", "The most frames or objects in a batch", 1, 1024, 1),
            KILN_SETTING(config.engine.batch)),
      interval(),
      bound(number_spec("gpu-id", "Which GPU to use", 0, G_MAXINT, 0), KILN_SETTING(config.engine.gpu_id)),
      bound(
          g_param_spec_int("infer-on-gie-id", "infer-on-gie-id",
                           "Take only the objects with this unique-id (-1 = any)", -1, G_MAXINT, -1, kFixed),
          KILN_SETTING(config.schedule.source_id)),
      bound(text_spec("infer-on-class-ids", "Take only the objects of these classes, such as 0:2:5", ""),
            KILN_SETTING(config.schedule.source_classes)),
      bound(text_spec("filter-out-class-ids", "Drop the results of these classes, such as 0:2:5", ""),
            KILN_SETTING(config.results.filtered_classes)),
      bound(flag_spec("output-tensor-meta", "Attach the network's raw outputs"),
            KILN_SETTING(config.results.outputs_tensors)),
      bound(flag_spec("output-instance-mask", "Attach each object's mask"),
            KILN_SETTING(config.results.outputs_instance_masks)),
      bound(flag_spec("clip-object-outside-roi", "Cut boxes off at the edges of what was inferred", true),
            KILN_SETTING(config.results.clips_to_frame)),
      bound(flag_spec("crop-objects-to-roi-boundary", "Cut boxes off at the ROI offsets, not drop them"),
            KILN_SETTING(config.results.crops_to_roi)),

      bound(text_spec("device", "auto (a GPU if there is one), cpu, cuda or cuda:N", "auto"),
            KILN_SETTING(config.engine.device)),
      bound(number_spec("batch-timeout", "Milliseconds that a frame may wait for other streams to join it", 0,
                        G_MAXINT, StreamPace().batch_timeout.count(), kLive),
            KILN_SETTING(pace.batch_timeout), Effect::kChangesPace),
      bound(number_spec("threads", "CPU threads for the engine (0 = one for each core)", 0, 1024, 0),
            KILN_SETTING(threads)),
      bound(text_spec("results-file", "Write a line of JSON for each frame to this file"),
            KILN_SETTING(results_file)),

      without_effect(flag_spec("input-tensor-meta", "No effect: kilninfer pre-processes the frames itself")),
      without_effect(flag_spec("raw-output-file-write", kUseTensorMeta)),
      without_effect(g_param_spec_pointer("raw-output-generated-callback", nullptr, kUseTensorMeta, kFixed)),
      without_effect(g_param_spec_pointer("raw-output-generated-userdata", nullptr, kUseTensorMeta, kFixed)),
      without_effect(flag_spec("strongly-typed", "No effect: network-mode chooses the precision")),
      without_effect(text_spec("dynamic-properties", "No effect: set the properties themselves")),
  };
  return table;
}

#undef KILN_SETTING

const Property& property(guint id) { return properties().at(id - 1); }

std::shared_ptr<GValue> copy_of(const GValue* value) {
  const std::shared_ptr<GValue> copy(new GValue(), [](GValue* owned) {
    g_value_unset(owned);
    delete owned;
  });
  g_value_copy(value, g_value_init(copy.get(), G_VALUE_TYPE(value)));
  return copy;
}

InferSettings settings_from(const std::optional<InferConfig>& file) {
  InferSettings settings = {file.value_or(InferConfig())};
  if (settings.config.id == 0) settings.config.id = kDefaultUniqueId;
  return settings;
}

}  // namespace

guint InferProperties::install(GObjectClass* type) {
  guint id = 1;
  for (const Property& row : properties()) g_object_class_install_property(type, id++, row.spec);
  return id;
}

std::string InferProperties::text(guint id) const {
  const auto found = given_.find(id);
  return found != given_.end() ? text_of(found->second.get()) : "";
}

void InferProperties::read_file() {
  file_.reset();
  log_idle_keys_ = nullptr;
  if (text(kConfigFile).empty()) return;
  OverridableConfig file = read_overridable_config(text(kConfigFile));
  file_ = std::move(file.config);
  log_idle_keys_ = std::move(file.log_idle_keys);
}

Effect InferProperties::set(guint id, const GValue* value, bool is_running) {
  given_[id] = copy_of(value);
  if (id == kEngineFile) is_engine_swapped_in_ = is_running && !text(id).empty();
  if (id == kConfigFile) {
    // A new model must not be built over the old one's engine.
    if (is_running || is_engine_swapped_in_) given_.erase(kEngineFile);
    is_engine_swapped_in_ = false;
    try {
      // At once, because programs read the file's batch-size back before they start.
      read_file();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): settings() tries again, where it can report.
    }
  }
  return property(id).effect;
}

void InferProperties::get(guint id, GValue* value) const {
  if (const auto found = given_.find(id); found != given_.end()) {
    g_value_copy(found->second.get(), value);
  } else if (property(id).show) {
    InferSettings settings = settings_from(file_);
    property(id).show(settings, value);
  }
}

InferSettings InferProperties::settings() {
  if (!file_) read_file();
  if (!file_ && text(kEngineFile).empty()) {
    throw Error(Fault::kCaller, "there is no model to run: set config-file-path, or model-engine-file");
  }
  InferSettings settings = settings_from(file_);
  for (const auto& [id, value] : given_) {
    if (id == kConfigFile || !property(id).read) continue;
    try {
      property(id).read(value.get(), settings);
    } catch (const Error& error) {
      throw Error(error.fault(), fmt::format("{}: {}", property(id).spec->name, error.what()));
    }
  }
  if (is_engine_swapped_in_) settings.config.engine.files = {};
  if (log_idle_keys_) std::exchange(log_idle_keys_, nullptr)(settings.config);
  return settings;
}

StreamPace InferProperties::pace() const {
  InferSettings settings;
  for (const auto& [id, value] : given_) {
    if (property(id).effect == Effect::kChangesPace) property(id).read(value.get(), settings);
  }
  return settings.pace;
}

std::string InferProperties::model_path() const {
  return text(is_engine_swapped_in_ ? kEngineFile : kConfigFile);
}

std::vector<std::string> InferProperties::ignored() const {
  std::vector<std::string> notes;
  for (const auto& [id, value] : given_) {
    GParamSpec* spec = property(id).spec;
    if (property(id).effect != Effect::kNone || g_param_value_defaults(spec, value.get())) continue;
    notes.push_back(fmt::format("{} is set. {}", spec->name, g_param_spec_get_blurb(spec)));
  }
  return notes;
}

}  // namespace kiln::gst
