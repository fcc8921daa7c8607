# cmake -DFOLDER=... -DNAMES=a,b,... -DOUTPUT=... -P embed_kernels.cmake
# Writes the definition of kiln::cuda::kernel_headers().
string(REPLACE "," ";" names "${NAMES}")
set(rows "")
foreach(name ${names})
  file(READ ${FOLDER}/${name} text)
  string(APPEND rows "{\"${name}\", R\"kiln_header(${text})kiln_header\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"backends/cuda/headers.h\"
std::span<const kiln::cuda::Header> kiln::cuda::kernel_headers() {
static constexpr Header kHeaders[] = {
${rows}};
return kHeaders;
}
")
