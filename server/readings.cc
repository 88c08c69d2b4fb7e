#include "server/readings.h"

#include "server/machine.h"

namespace spectrad {

std::vector<Metrics::Reading> Readings(const Core& core, const Server& server,
                                       const LocalServer& local) {
  Admission& admission = core.admission;
  Batcher& batcher = core.batcher;
  const PlanCache::Counts plans = batcher.devices().plan_counts();
  const Ledger& ledger = admission.ledger();
  const ConnectionLimit::Counts connections = server.connection_counts();
  const std::int64_t used_bytes = ledger.budget() - ledger.available() +
                                  admission.arriving_bytes() + plans.bytes + connections.bytes -
                                  connections.ledger_bytes;
  const auto reading = [](const char* name, const char* help, std::int64_t value) {
    return Metrics::Reading{name, help, static_cast<double>(value)};
  };
  return {
      reading("spectrad_plan_cache_hits_total", "Plans found in the cache.", plans.hits),
      reading("spectrad_plan_cache_misses_total", "Plans that had to be built.", plans.misses),
      reading("spectrad_plan_cache_evictions_total", "Plans dropped for room.", plans.evictions),
      reading("spectrad_plan_cache_bytes", "What cached plans hold of the budget.", plans.bytes),
      reading("spectrad_lanes", "Lanes of all devices.", batcher.lanes()),
      reading("spectrad_busy_lanes", "Lanes that are running a batch.", batcher.busy_lanes()),
      reading("spectrad_connections", "Open gRPC connections.", server.connections()),
      reading("spectrad_connection_bytes", "An estimate of what connections hold.",
              connections.bytes),
      reading("spectrad_connections_closed_total", "Idle connections closed for room.",
              connections.closed),
      reading("spectrad_local_connections", "Sessions on the local socket.", local.connections()),
      reading("spectrad_shared_bytes", "Buffers shared with local clients.", local.shared_bytes()),
      reading("spectrad_kept_bytes", "What kept tensors hold of the budget.", core.kept.bytes()),
      reading("spectrad_streams", "Open ComputeStream and reflection calls.", server.streams()),
      reading("spectrad_memory_budget_bytes", "The value of --memory_budget_bytes.",
              admission.limits().memory_budget_bytes),
      reading("spectrad_memory_used_bytes", "What calls, connections, buffers and caches hold.",
              used_bytes),
      reading("process_resident_memory_bytes", "Resident memory of the process.", ResidentBytes()),
  };
}

}  // namespace spectrad
