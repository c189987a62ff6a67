#include "sccl/alg/selector.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "sccl/alg/composer.h"
#include "sccl/alg/registry.h"
#include "sccl/core/status.h"
#include "sccl/debug/log.h"

namespace sccl {
namespace {

bool HasOwnRequest(const Call& call) {
  return call.extras != nullptr && !call.extras->algorithm.empty();
}

}  // namespace

Selector::Selector(Cluster cluster, const Media& media, const Settings& settings)
    : cluster_(std::move(cluster)),
      chooser_(cluster_, media, settings),
      settings_request_(settings.algorithms) {}

absl::Status Selector::Route(const Call& call, int rank, Itinerary& itinerary) {
  if (const Algorithm* direct = Shortcut(call)) {
    itinerary.algorithm = direct->name;
    ComposeDirect(*direct, call, {rank, cluster_.ranks()}, itinerary);
    return absl::OkStatus();
  }
  SCCL_ASSIGN_OR_RETURN(const Candidate choice, Choose(call, rank));
  itinerary.algorithm = choice.name;
  Compose(choice.recipe, call, rank, chooser_.BudgetFor(call), itinerary);
  return absl::OkStatus();
}

const Algorithm* Selector::Shortcut(const Call& call) const {
  const AlgorithmWish& wish = settings_request_.For(call.signature.operation);
  if (!HasOwnRequest(call) && wish.automatic()) return chooser_.DirectChoice(call);
  const Algorithm* named = FindAlgorithm(HasOwnRequest(call) ? call.extras->algorithm : wish.flat);
  const bool direct = named != nullptr && named->build != nullptr && named->strict &&
                      named->serves(call.signature.operation);
  return direct ? named : nullptr;
}

absl::StatusOr<Candidate> Selector::Choose(const Call& call, int rank) {
  const Operation operation = call.signature.operation;
  AlgorithmWish own;
  if (HasOwnRequest(call)) {
    SCCL_ASSIGN_OR_RETURN(const AlgorithmRequest request,
                          AlgorithmRequest::Parse(call.extras->algorithm, AlgorithmNames()));
    own = request.For(operation);
  }
  const AlgorithmWish& wish = own.automatic() ? settings_request_.For(operation) : own;
  absl::StatusOr<Candidate> choice = chooser_.Choose(call, wish);
  if (!choice.ok()) {
    const std::string refusal = absl::StrCat(wish.Text(), "; expected ", choice.status().message());
    if (!own.automatic()) return absl::InvalidArgumentError(absl::StrCat("algorithm is ", refusal));
    WarnOnce(rank,
             absl::StrCat("SCCL_ALGO asks for ", refusal, ". Choosing automatically instead"));
    choice = chooser_.Choose(call, {});
  }
  if (choice.ok() && choice->unsplit_because != nullptr) {
    WarnOnce(rank, absl::StrCat("ignoring SCCL_ALG_MULTIPLE_DIMENSION_SPLIT_RATIO, as ",
                                choice->unsplit_because));
  }
  return choice;
}

void Selector::WarnOnce(int rank, const std::string& message) {
  if (rank == 0 && warnings_.insert(message).second) SCCL_WARN("%s", message);
}

}  // namespace sccl
