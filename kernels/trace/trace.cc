#include "kernels/trace/trace.h"

#ifdef SPECTRAD_HAS_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

namespace spectrad {

#ifdef SPECTRAD_HAS_NVTX
Trace::Trace(const char* stage) { nvtxRangePushA(stage); }
Trace::~Trace() { nvtxRangePop(); }
#else
Trace::Trace(const char* /*stage*/) {}
Trace::~Trace() = default;
#endif

}  // namespace spectrad
