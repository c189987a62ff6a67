#include "sccl/engine/host/short_loop.h"

#include "sccl/dfx/verdict.h"
#include "sccl/engine/host/activity.h"
#include "sccl/kernels/float_mode.h"

namespace sccl::host {

ShortLoop::ShortLoop(shm::Mesh& mesh)
    : mesh_(mesh),
      spins_(mesh.crowded() ? 0 : 256),
      headers_(mesh.board().position().size),
      sources_(headers_.size()),
      destinations_(headers_.size()) {}

inline shm::Header* ShortLoop::Receive(const Plan::Port& port, const Signature& signature) {
  shm::Link& link = *port.link;
  shm::Header* header = link.Peek();
  for (int spin = 0; header == nullptr && spin < spins_; ++spin) {
    CpuRelax();
    header = link.Peek();
  }
  if (header == nullptr) [[unlikely]] {
    if (!Await(mesh_, port.peer, [&link] { return link.Peek() != nullptr; })) return nullptr;
    header = link.Peek();
  }
  if (header->signature == signature) [[likely]] {
    return header;
  }
  FailOnSignature(mesh_.board(), port.peer, signature, header->signature).IgnoreError();
  return nullptr;
}

inline bool ShortLoop::Reserve(const Plan::Port& port, shm::Protocol protocol) {
  return port.link->CanSend(protocol) ||
         Await(mesh_, port.peer, [&] { return port.link->CanSend(protocol); });
}

bool ShortLoop::Run(const Call& call, const Plan& plan, uint64_t number) {
  Signature signature = call.signature;
  signature.sequence = static_cast<uint32_t>(number);
  for (const Plan::Step& step : plan.steps) {
    const Plan::Port* const from = &plan.ports[step.first_port];
    const Plan::Port* const to = from + step.source_count;
    signature.count = step.signed_count;
    const StandardFloatMode mode;

    for (int i = 0; i < step.source_count; ++i) {
      if (from[i].link == nullptr) {
        sources_[i] = call.input + from[i].offset;
        continue;
      }
      headers_[i] = Receive(from[i], signature);
      if (headers_[i] == nullptr) return false;
      sources_[i] = from[i].link->Data(*headers_[i]);
    }
    const bool fits_header = step.length * step.destination_unit <= step.inline_bytes;
    const auto protocol = fits_header ? shm::Protocol::kInline : shm::Protocol::kStaged;
    for (int i = 0; i < step.destination_count; ++i) {
      if (to[i].link == nullptr) {
        destinations_[i] = call.output + to[i].offset;
        continue;
      }
      if (!Reserve(to[i], protocol)) return false;
      destinations_[i] = to[i].link->Data(to[i].link->Prepare(protocol));
    }

    step.kernel({sources_.data(), destinations_.data(), step.source_count, step.destination_count,
                 step.length});

    for (int i = 0; i < step.destination_count; ++i) {
      if (to[i].link != nullptr) to[i].link->Send(signature);
    }
    for (int i = 0; i < step.source_count; ++i) {
      if (from[i].link != nullptr) from[i].link->Consume(*headers_[i]);
    }
  }
  return true;
}

}  // namespace sccl::host
