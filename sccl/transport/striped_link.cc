#include "sccl/transport/striped_link.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace sccl {
namespace {

// Asks every strand, even after a no: the question may be what moves it along.
template <class Question>
bool AllSay(std::span<const std::unique_ptr<RemoteLink>> strands, Question question) {
  bool all = true;
  for (const auto& strand : strands) all &= std::invoke(question, *strand);
  return all;
}

}  // namespace

StripedLink::StripedLink(std::vector<std::unique_ptr<RemoteLink>> strands)
    : strands_(std::move(strands)), capacity_(strands_[0]->capacity()) {
  for (const auto& strand : strands_) capacity_ = std::min(capacity_, strand->capacity());
}

void StripedLink::Send(const Signature& signature, std::span<const std::byte> data, Hold hold) {
  strands_[sending_]->Send(signature, data, hold);
  sending_ = (sending_ + 1) % strands_.size();
}

void StripedLink::Consume() {
  strands_[receiving_]->Consume();
  receiving_ = (receiving_ + 1) % strands_.size();
}

bool StripedLink::Drained() { return AllSay(strands_, &RemoteLink::Drained); }
bool StripedLink::Flush() { return AllSay(strands_, &RemoteLink::Flush); }
bool StripedLink::Delivered() { return AllSay(strands_, &RemoteLink::Delivered); }

void StripedLink::Reclaim() {
  for (const auto& strand : strands_) strand->Reclaim();
}

void StripedLink::Service() {
  for (const auto& strand : strands_) strand->Service();
}

bool StripedLink::Watch(std::vector<pollfd>& watched) {
  return AllSay(strands_, [&](RemoteLink& strand) { return strand.Watch(watched); });
}

}  // namespace sccl
