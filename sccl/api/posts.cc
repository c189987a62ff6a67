// Posted sends and receives.

#include "sccl/api/errors.h"
#include "sccl/api/handle.h"
#include "sccl/api/sccl.h"
#include "sccl/api/translate.h"
#include "sccl/core/status.h"

namespace api = sccl::api;

scclResult_t scclPost(const scclSendRecvItem_t* item, int* source, scclComm_t comm,
                      scclCallback_t callback, void* userData) {
  return api::Report(__func__, comm, [&] {
    if (comm == nullptr) return api::NullArgument("comm");
    if (item == nullptr) return api::NullArgument("item");
    if (callback == nullptr) return api::NullArgument("callback");
    if (comm->inherited()) return comm->Refusal();
    SCCL_RETURN_IF_ERROR(api::CheckType("datatype", item->datatype));
    if (item->tag < 0) return api::BadArgument("tag", item->tag, "0 or more");
    const bool sends = item->isSend != 0;
    sccl::Call call;
    api::TranslatePlain(sends ? sccl::Operation::kSend : sccl::Operation::kRecv,
                        sends ? item->buff : nullptr, sends ? nullptr : item->buff, item->count,
                        item->datatype, scclSum, item->peer, call);
    call.signature.tag = item->tag;
    call.source = source;
    return comm->courier().Post(call, [=](const absl::Status& status) {
      callback(api::Report("scclPost", comm, status), userData);
    });
  }());
}

scclResult_t scclProgress(scclComm_t comm, int (*ready)(void* userData), void* userData) {
  return api::Report(__func__, comm, [&] {
    if (comm == nullptr) return api::NullArgument("comm");
    if (ready == nullptr) return api::NullArgument("ready");
    if (comm->inherited()) return comm->Refusal();
    comm->courier().Help([=] { return ready(userData) != 0; });
    return absl::OkStatus();
  }());
}
