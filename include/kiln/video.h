// Video files. They need GStreamer, which is opened when the first one is.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

#include "kiln/image.h"

namespace kiln {

struct VideoInfo {
  /// Frames in a second; 0 if that varies or is not known.
  double frame_rate = 0;
  /// In seconds, as the file states it; 0 if it does not.
  double duration = 0;
  /// A pixel's width over its height.
  double pixel_aspect_ratio = 1;
};

struct VideoFrame {
  /// Upright, as the file's rotation asks.
  Image image;
  /// From 0.
  int64_t index = 0;
  /// When it is shown, in seconds.
  double time = 0;
};

class VideoReaderState;
class VideoWriterState;

/// Every frame of a file's first video track, in order. It decodes a few frames ahead, on other threads.
class KILN_API VideoReader {
 public:
  /// Fails unless the file has a frame that can be decoded.
  explicit VideoReader(const std::filesystem::path& path);
  VideoReader(VideoReader&&) noexcept;
  VideoReader& operator=(VideoReader&&) noexcept;
  ~VideoReader();

  const VideoInfo& info() const;

  /// Nothing at the end. Damage that decoding gets past is logged, and so is an early end.
  std::optional<VideoFrame> read();
  /// Passes over a frame, which is quicker than reading it. False at the end.
  bool skip();

 private:
  std::unique_ptr<VideoReaderState> state_;
};

/// Writes H.264 in an MP4 file, which appears when finish() succeeds, and otherwise not at all.
class KILN_API VideoWriter {
 public:
  /// The duration in `info` is not used.
  explicit VideoWriter(const std::filesystem::path& path, const VideoInfo& info = {});
  VideoWriter(VideoWriter&&) noexcept;
  VideoWriter& operator=(VideoWriter&&) noexcept;
  ~VideoWriter();

  /// `time` is in seconds; one that does not rise is moved to just after the last. All frames are scaled to
  /// the size of the first, which is rounded up to even numbers.
  void write(const Image& image, double time);
  void finish();

 private:
  std::unique_ptr<VideoWriterState> state_;
};

/// Whether the path ends in .mp4, .mkv, .mov, .avi, .h264 or the like, in any case.
KILN_API bool has_video_extension(const std::filesystem::path& path);

}  // namespace kiln
