#include "sccl/engine/host/short_loop.h"

#include <span>

#include "sccl/engine/host/short_wait.h"
#include "sccl/kernels/float_mode.h"

namespace sccl::host {

ShortLoop::ShortLoop(Mesh& mesh)
    : mesh_(mesh),
      headers_(mesh.board().position().size),
      sources_(headers_.size()),
      result_(sizeof(float) * shm::kNeverLentBytes) {}

inline bool ShortLoop::SendCopies(const Plan::Step& step, const Plan::Port* to,
                                  const std::byte* data, const Signature& signature) {
  const shm::Protocol protocol = step.ProtocolFor(step.count);
  for (const Plan::Port& port : std::span(to, step.destination_count)) {
    if (port.link == nullptr) continue;
    if (!AwaitRoom(mesh_, *port.link, port.peer, step.round, protocol)) return false;
    port.link->Fill(protocol, data, step.count * step.destination_size);
    port.link->Send(signature, signature.sequence);
  }
  return true;
}

inline bool ShortLoop::Copy(const Call& call, const Plan::Step& step, const Plan::Port* from,
                            const Signature& signature) {
  const shm::Header* const header = step.receives
                                        ? AwaitMessage(mesh_, *from->link, from->peer, step.round,
                                                       signature, step.count * step.source_size)
                                        : nullptr;
  if (step.receives && header == nullptr) return false;
  const std::byte* const data =
      step.receives ? from->link->Data(*header) : call.input + from->offset;
  const Plan::Port* const to = from + 1;
  if (!SendCopies(step, to, data, signature)) return false;
  if (to->link == nullptr && call.output + to->offset != data) {
    copy_(call.output + to->offset, data, step.count * step.destination_size,
          {.take_over = step.receives ? data : nullptr});
  }
  if (step.receives) from->link->Consume(*header);
  return true;
}

inline bool ShortLoop::Reduce(const Call& call, const Plan& plan, const Plan::Step& step,
                              const Plan::Port* from, const Signature& signature) {
  const StandardFloatMode mode;
  const Plan::Port* const to = from + step.source_count;
  Operands operands{sources_.data(), step.source_count, step.count,
                    to->link == nullptr ? call.output + to->offset : result_.data()};
  for (int i = 0; i < step.source_count; ++i) {
    if (from[i].link == nullptr) {
      sources_[i] = call.input + from[i].offset;
    } else {
      headers_[i] = AwaitMessage(mesh_, *from[i].link, from[i].peer, step.round, signature,
                                 step.count * step.source_size);
      if (headers_[i] == nullptr) return false;
      operands.hints.take_over = sources_[i] = from[i].link->Data(*headers_[i]);
    }
  }
  plan.reduce(operands);
  for (int i = 0; i < step.source_count; ++i) {
    if (from[i].link != nullptr) from[i].link->Consume(*headers_[i]);
  }
  return SendCopies(step, to, operands.destination, signature);
}

bool ShortLoop::Run(const Call& call, const Plan& plan, uint64_t number) {
  Signature signature = call.signature;
  signature.sequence = static_cast<uint32_t>(number);
  for (const Plan::Step& step : plan.steps) {
    const Plan::Port* const from = &plan.ports[step.first_port];
    signature.count = step.signed_count;
    if (step.turns_round) Anticipate(step, from);
    if (!(step.reduces ? Reduce(call, plan, step, from, signature)
                       : Copy(call, step, from, signature))) {
      return false;
    }
  }
  return true;
}

}  // namespace sccl::host
