# kiln_embed_files(OUTPUT x.cpp FOLDER ... FILES ... HEADER ... TYPE ... FUNCTION ...)
# Generates `std::span<const TYPE> FUNCTION()`, which HEADER declares: a {name, text} row for each file.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(kiln_embed_files)
    cmake_parse_arguments(PARSE_ARGV 0 arg "" "OUTPUT;FOLDER;HEADER;TYPE;FUNCTION" FILES)
    list(JOIN arg_FILES "," names)
    list(TRANSFORM arg_FILES PREPEND ${arg_FOLDER}/)
    add_custom_command(
      OUTPUT ${arg_OUTPUT}
      COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/${arg_FOLDER} -DNAMES=${names}
              -DHEADER=${arg_HEADER} -DTYPE=${arg_TYPE} -DFUNCTION=${arg_FUNCTION}
              -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/${arg_OUTPUT} -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${arg_FILES} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      VERBATIM)
  endfunction()
  return()
endif()

# The build runs the rest as a script.
string(REPLACE "," ";" names "${NAMES}")
set(rows "")
foreach(name ${names})
  file(READ ${FOLDER}/${name} text)
  string(APPEND rows "{\"${name}\", R\"kiln_file(${text})kiln_file\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"${HEADER}\"
std::span<const ${TYPE}> ${FUNCTION}() {
static constexpr ${TYPE} kFiles[] = {
${rows}};
return kFiles;
}
")
