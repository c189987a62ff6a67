// Leaks that are not SCCL's. libfabric's tcp provider can lose a few bytes when a peer disconnects.

// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const char* __lsan_default_suppressions() { return "leak:xnet_ep_disable"; }
