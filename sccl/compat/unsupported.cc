// The rest of NCCL's and RCCL's names, without which a program that links to them would not load.
// Each logs its name. The caller passes and clears the arguments, so they need no declaration.

#include "sccl/compat/group.h"
#include "sccl/compat/nccl_api.h"

namespace sccl::compat {

// A set of ranks of the device API, which is empty as given here.
struct Team {
  int ranks;
  int rank;
  int stride;
};

}  // namespace sccl::compat

// Defines `name`, which returns `value` since SCCL has no `what`.
#define SCCL_UNSUPPORTED_GIVING(value, name, what)  \
  extern "C" decltype(value) name() {               \
    sccl::compat::RefuseAsUnsupported(#name, what); \
    return value;                                   \
  }                                                 \
  SCCL_PROFILER_TWIN(name)
#define SCCL_UNSUPPORTED(name, what) SCCL_UNSUPPORTED_GIVING(scclInvalidUsage, name, what)

constexpr char kDeviceApi[] = "device API";
constexpr char kOneSided[] = "one-sided calls";
constexpr char kParameters[] = "parameters of NCCL's";
constexpr char kSuspension[] = "way to suspend a communicator's memory";

// NOLINTBEGIN(readability-identifier-naming)
SCCL_UNSUPPORTED(ncclCommQueryProperties, kDeviceApi);
SCCL_UNSUPPORTED(ncclDevCommCreate, kDeviceApi);
SCCL_UNSUPPORTED(ncclDevCommDestroy, kDeviceApi);
SCCL_UNSUPPORTED(ncclGetLsaDevicePointer, kDeviceApi);
SCCL_UNSUPPORTED(ncclGetLsaMultimemDevicePointer, kDeviceApi);
SCCL_UNSUPPORTED(ncclGetMultimemDevicePointer, kDeviceApi);
SCCL_UNSUPPORTED(ncclGetPeerDevicePointer, kDeviceApi);
SCCL_UNSUPPORTED(ncclGetCftDeviceLeInfo, kDeviceApi);
SCCL_UNSUPPORTED(ncclGetMultimemDeviceLeInfo, kDeviceApi);
SCCL_UNSUPPORTED(ncclGetPeerDeviceLeInfo, kDeviceApi);
SCCL_UNSUPPORTED(ncclGinBarrierCreateRequirement, kDeviceApi);
SCCL_UNSUPPORTED(ncclGinInboxA2ACreateRequirement, kDeviceApi);
SCCL_UNSUPPORTED(ncclGinOutboxCreateRequirement, kDeviceApi);
SCCL_UNSUPPORTED(ncclLLA2ACreateRequirement, kDeviceApi);
SCCL_UNSUPPORTED(ncclLsaBarrierCreateRequirement, kDeviceApi);
SCCL_UNSUPPORTED_GIVING(-1, ncclLLA2ACalcSlots, kDeviceApi);
SCCL_UNSUPPORTED_GIVING(-1, ncclTeamRankToLsa, kDeviceApi);
SCCL_UNSUPPORTED_GIVING(-1, ncclTeamRankToWorld, kDeviceApi);
SCCL_UNSUPPORTED_GIVING(sccl::compat::Team(), ncclTeamCft, kDeviceApi);
SCCL_UNSUPPORTED_GIVING(sccl::compat::Team(), ncclTeamCftMultimem, kDeviceApi);
SCCL_UNSUPPORTED_GIVING(sccl::compat::Team(), ncclTeamLsa, kDeviceApi);
SCCL_UNSUPPORTED_GIVING(sccl::compat::Team(), ncclTeamRail, kDeviceApi);
SCCL_UNSUPPORTED_GIVING(sccl::compat::Team(), ncclTeamWorld, kDeviceApi);

SCCL_UNSUPPORTED(ncclPutSignal, kOneSided);
SCCL_UNSUPPORTED(ncclSignal, kOneSided);
SCCL_UNSUPPORTED(ncclWaitSignal, kOneSided);
SCCL_UNSUPPORTED(ncclWinGetUserPtr, kOneSided);

SCCL_UNSUPPORTED(ncclParamBind, kParameters);
SCCL_UNSUPPORTED(ncclParamGet, kParameters);
SCCL_UNSUPPORTED(ncclParamGetAllParameterKeys, kParameters);
SCCL_UNSUPPORTED(ncclParamGetParameter, kParameters);
SCCL_UNSUPPORTED(ncclParamGetStr, kParameters);
SCCL_UNSUPPORTED(ncclParamGetI8, kParameters);
SCCL_UNSUPPORTED(ncclParamGetI16, kParameters);
SCCL_UNSUPPORTED(ncclParamGetI32, kParameters);
SCCL_UNSUPPORTED(ncclParamGetI64, kParameters);
SCCL_UNSUPPORTED(ncclParamGetU8, kParameters);
SCCL_UNSUPPORTED(ncclParamGetU16, kParameters);
SCCL_UNSUPPORTED(ncclParamGetU32, kParameters);
SCCL_UNSUPPORTED(ncclParamGetU64, kParameters);
SCCL_UNSUPPORTED_GIVING(void(), ncclParamDumpAll, kParameters);

SCCL_UNSUPPORTED(ncclCommMemStats, kSuspension);
SCCL_UNSUPPORTED(ncclCommResume, kSuspension);
SCCL_UNSUPPORTED(ncclCommSuspend, kSuspension);

SCCL_UNSUPPORTED_GIVING(void(), ncclResetDebugInit, "way to read its log settings again");
SCCL_UNSUPPORTED_GIVING(void(), ncclResetDebugInitInternal, "way to read its log settings again");
SCCL_UNSUPPORTED(ncclSetEncryption, "encryption");
SCCL_UNSUPPORTED(ncclAllReduceWithBias, "all-reduce with a bias");
// NOLINTEND(readability-identifier-naming)
