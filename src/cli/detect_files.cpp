#include "cli/detect_files.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <thread>

#include "cli/console.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

using ObjectLists = std::vector<std::vector<Detection>>;

/// Pictures to hold at once: whole batches, and enough to read and write them on several cores.
size_t group_size(size_t batch, int threads) {
  constexpr size_t kMostReaders = 16;
  const size_t readers =
      std::clamp<size_t>(threads > 0 ? threads : std::thread::hardware_concurrency(), 1, kMostReaders);
  return (readers + batch - 1) / batch * batch;
}

fs::path claim_path(const fs::path& original, const fs::path& name, OutputFolder& folder) {
  fs::path path = folder.claim(name.stem().string(), name.extension().string());
  if (path.filename() != name)
    report("note",
           fmt::format("{} is saved as {}, since its name is taken", original.string(), path.string()));
  return path;
}

struct Pictures {
  std::vector<fs::path> files;
  std::vector<Image> images;
};

/// Reports and leaves out those that cannot be read, so that one bad file does not cost a whole run.
Pictures load_pictures(std::span<const fs::path> files, DetectReport& results) {
  std::vector<std::future<Image>> loading;
  for (const fs::path& file : files) loading.push_back(std::async(load_image, file));
  Pictures pictures;
  for (size_t i = 0; i < files.size(); ++i) {
    try {
      pictures.images.push_back(loading[i].get());
      pictures.files.push_back(files[i]);
    } catch (const Error& error) {
      results.add_failure(error);
    }
  }
  return pictures;
}

/// Each keeps its name and format, unless that name is taken.
void save_annotated(Pictures& pictures, const ObjectLists& objects, OutputFolder& folder) {
  std::vector<std::future<void>> saving;
  for (size_t i = 0; i < objects.size(); ++i) {
    const fs::path& file = pictures.files[i];
    const fs::path name = has_image_extension(file) ? file.filename() : file.filename() += ".png";
    const fs::path path = claim_path(file, name, folder);
    saving.push_back(std::async([&image = pictures.images[i], &found = objects[i], path] {
      draw_detections(image, found);
      save_image(path, image);
    }));
  }
  for (std::future<void>& picture : saving) picture.get();
}

void detect_in_pictures(Detector& detector, std::span<const fs::path> files, int threads,
                        OutputFolder* folder, DetectReport& results) {
  const size_t group = group_size(detector.engine().max_batch(), threads);
  for (size_t first = 0; first < files.size(); first += group) {
    show_progress("detecting", first, std::ssize(files));
    Pictures pictures = load_pictures(files.subspan(first, std::min(group, files.size() - first)), results);
    const ObjectLists objects = detector.detect(pictures.images);
    if (folder != nullptr) save_annotated(pictures, objects, *folder);
    for (size_t i = 0; i < objects.size(); ++i) results.add_picture(pictures.files[i], objects[i]);
  }
  show_progress("detecting", std::ssize(files), std::ssize(files));
}

struct Frames {
  std::vector<VideoFrame> list;
  /// What kept the next one from being read.
  std::optional<Error> error;
};

Frames read_frames(VideoReader& reader, size_t count) {
  Frames frames;
  try {
    for (std::optional<VideoFrame> frame; frames.list.size() < count && (frame = reader.read());)
      frames.list.push_back(std::move(*frame));
  } catch (const Error& error) {
    frames.error = error;
  }
  return frames;
}

void write_annotated(std::vector<VideoFrame> frames, const ObjectLists& objects, VideoWriter& writer) {
  for (size_t i = 0; i < frames.size(); ++i) {
    draw_detections(frames[i].image, objects[i]);
    writer.write(frames[i].image, frames[i].time);
  }
}

/// While one batch is in the engine, the next is read and the last is drawn and written.
void detect_in_frames(Detector& detector, const fs::path& file, VideoReader& reader, VideoWriter* writer,
                      DetectReport& results) {
  const size_t batch = detector.engine().max_batch();
  const int64_t expected = std::llround(reader.info().duration * reader.info().frame_rate);
  const auto read_ahead = [&] {
    return std::async(std::launch::async, read_frames, std::ref(reader), batch);
  };
  std::future<Frames> reading = read_ahead();
  std::future<void> writing;
  while (reading.valid()) {
    Frames frames = reading.get();
    if (frames.list.size() == batch) reading = read_ahead();
    std::vector<Image> images;
    for (const VideoFrame& frame : frames.list) images.push_back(frame.image);
    ObjectLists objects = detector.detect(images);
    for (size_t i = 0; i < objects.size(); ++i) {
      show_progress("detecting", frames.list[i].index, expected);
      results.add_frame(file, frames.list[i], objects[i]);
    }
    if (frames.error) results.add_failure(*frames.error);
    if (writer == nullptr) continue;
    if (writing.valid()) writing.get();
    writing = std::async(std::launch::async, write_annotated, std::move(frames.list), std::move(objects),
                         std::ref(*writer));
  }
  if (writing.valid()) writing.get();
  show_progress("detecting", expected, expected);
}

/// Of a video that breaks off, the frames before the break are reported and saved.
void detect_in_video(Detector& detector, const fs::path& file, OutputFolder* folder, DetectReport& results) {
  std::optional<VideoReader> reader;
  try {
    reader.emplace(file);
  } catch (const Error& error) {
    return results.add_failure(error);
  }
  std::optional<VideoWriter> writer;
  if (folder != nullptr)
    writer.emplace(claim_path(file, file.filename().replace_extension(".mp4"), *folder), reader->info());
  detect_in_frames(detector, file, *reader, writer ? &*writer : nullptr, results);
  if (writer) writer->finish();
}

}  // namespace

void detect_in_files(Detector& detector, std::span<const fs::path> files, int threads, OutputFolder* folder,
                     DetectReport& results) {
  for (auto next = files.begin(); next != files.end(); ++next) {
    const auto video = std::find_if(next, files.end(), has_video_extension);
    detect_in_pictures(detector, {next, video}, threads, folder, results);
    if (video == files.end()) break;
    detect_in_video(detector, *video, folder, results);
    next = video;
  }
}

}  // namespace kiln::cli
