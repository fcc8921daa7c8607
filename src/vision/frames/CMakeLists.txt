target_sources(kiln_vision PRIVATE
  frame_runner.cpp gpu_answers.cpp gpu_pictures.cpp gpu_runner.cpp host_runner.cpp rows.cpp samples.cpp)
# GCC vectorises loops of unknown length only from this level.
set_source_files_properties(rows.cpp TARGET_DIRECTORY kiln_vision PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
