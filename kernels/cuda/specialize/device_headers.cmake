# Writes device_headers.cc, which defines DeviceHeaders() of nvrtc.h: the text of each header that a
# specialized kernel includes.

set(entries "")
foreach(header
    cuda/block/block.cuh cuda/block/butterflies.cuh cuda/block/chain_actions.cuh
    cuda/block/fft_stages.cuh cuda/block/fragment.cuh cuda/block/move_stage.cuh
    cuda/block/segment_stages.cuh cuda/block/stages.h cuda/block/task.cuh
    cuda/divisor.h cuda/specialize/standard.cuh cuda/team_fold.cuh
    formulas/arithmetic.h formulas/complex_functions.h formulas/exponents.h formulas/functions.h
    formulas/numbers.h formulas/trend.h
    graph/fields.h graph/operation.h graph/options.h graph/window_ref.h
    tensor/dtype.h tensor/element.h)
  set(path ${PROJECT_SOURCE_DIR}/kernels/${header})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  string(REGEX REPLACE "#include <[a-z_]+>" "#include \"kernels/cuda/specialize/standard.cuh\"" text
    "${text}")
  string(APPEND entries "{\"kernels/${header}\", R\"header(${text})header\"},\n")
endforeach()

file(CONFIGURE OUTPUT device_headers.cc @ONLY CONTENT [[
#include "kernels/cuda/specialize/nvrtc.h"

absl::Span<const spectrad::cuda::DeviceHeader> spectrad::cuda::DeviceHeaders() {
  static constexpr DeviceHeader kHeaders[] = {@entries@};
  return kHeaders;
}
]])
