add_executable(tactic_times tactic_times.cpp)
target_link_libraries(tactic_times PRIVATE kiln_engine)

add_executable(first_result first_result.cpp)
target_link_libraries(first_result PRIVATE tensorkiln ${CMAKE_DL_LIBS})

add_executable(frame_times frame_times.cpp)
target_link_libraries(frame_times PRIVATE kiln_vision)
