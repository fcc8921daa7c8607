target_sources(kiln_vision PRIVATE
  batcher.cpp frame_part.cpp object_schedule.cpp results_file.cpp shared_batchers.cpp
  stream.cpp stream_model.cpp stream_session.cpp)
