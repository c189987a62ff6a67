#include "sccl/transport/shm/loan.h"

#include <algorithm>
#include <bit>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "sccl/core/status.h"
#include "sccl/debug/log.h"
#include "sccl/dfx/verdict.h"

namespace sccl::shm {
namespace {

constexpr size_t kMostPartsMappedPerPeer = 64;

// A loan costs a trip to return it, and the kernel's copy costs a system call and a pin per page.
// Against that it saves a copy, which is worth more the further the data travels.
size_t Tune(const char* n, size_t d) {
  const char* v = getenv(n);
  return v ? atol(v) : d;
}
bool Pays(size_t bytes, bool mapped, bool for_reduction, Distance distance) {
  static const size_t kMapped = Tune("T_MAPPED", 16384), kKernel = Tune("T_KERNEL", 262144),
                      kKernelMax = Tune("T_KMAX", 1ul << 40);
  if (mapped) return bytes >= kMapped;
  if (for_reduction) return false;  // The kernel cannot add while it copies, so nothing is saved.
  return bytes >= (distance == Distance::kSharedCache ? kKernel : kKernel / 4) &&
         bytes < kKernelMax;
}

}  // namespace

Loans::Loans(const Board& board, std::vector<Neighbour> neighbours,
             const Registrations& registrations, ProtocolChoice choice)
    : board_(board),
      neighbours_(std::move(neighbours)),
      registrations_(registrations),
      choice_(choice),
      mapped_(neighbours_.size()) {}

std::optional<Loan> Loans::Offer(int peer, const std::byte* data, size_t bytes,
                                 bool for_reduction) {
  if (bytes <= kNeverLentBytes || choice_ == ProtocolChoice::kStaged) return std::nullopt;
  const Neighbour& neighbour = neighbours_[peer];
  const ArenaPart* part = neighbour.process ? own_parts_.Find(data, bytes) : nullptr;
  const bool mapped = !neighbour.process || part != nullptr;
  if (!mapped && !neighbour.reads_us) return std::nullopt;
  if (choice_ == ProtocolChoice::kAuto && !Pays(bytes, mapped, for_reduction, neighbour.distance) &&
      !registrations_.Covers(data, bytes)) {
    return std::nullopt;
  }
  const auto address = reinterpret_cast<uintptr_t>(data);
  if (part == nullptr) return Loan{address, 0, 0};
  return Loan{address - part->address, part->file_offset, part->bytes};
}

absl::StatusOr<Borrowed> Loans::Borrow(int lender, const Loan& loan) {
  const PeerProcess* process = neighbours_[lender].process.get();
  if (process == nullptr)
    return Borrowed{lender, std::bit_cast<const std::byte*>(loan.address), 0, {}};
  if (loan.part_bytes == 0) return Borrowed{lender, nullptr, loan.address, {}};

  std::vector<MappedPart>& parts = mapped_[lender];
  auto part = std::ranges::find(parts, loan.part_offset, &MappedPart::offset);
  if (part == parts.end()) {
    absl::StatusOr<Mapping> mapping =
        Mapping::Map(process->arena.get(), loan.part_offset, loan.part_bytes);
    if (!mapping.ok()) {
      return board_.Fail(absl::UnavailableError(
          absl::StrCat("rank ", board_.position().rank, " ", mapping.status().message())));
    }
    SCCL_INFO(kLogAlloc, "mapped %d bytes of rank %d's memory", loan.part_bytes, lender);
    if (parts.size() == kMostPartsMappedPerPeer) parts.pop_back();
    parts.push_back({loan.part_offset, std::make_shared<Mapping>(*std::move(mapping))});
    part = parts.end() - 1;
  }
  std::rotate(parts.begin(), part, part + 1);
  return Borrowed{lender, parts[0].mapping->data() + loan.address, 0, parts[0].mapping};
}

absl::Status Loans::Fetch(const Borrowed& range, size_t offset, std::byte* to, size_t bytes) const {
  const PeerProcess& process = *neighbours_[range.lender].process;
  absl::Status read;
  if (!WhileLoansStand(
          [&] { read = ReadRemote(process.memory, range.remote_address + offset, to, bytes); })) {
    return board_.failure();
  }
  if (read.ok()) return read;
  // A dying process loses its memory before its lifeline.
  if (process.AwaitEnd(absl::Seconds(1))) {
    board_.MarkGone(range.lender, Presence::kDied);
    return FailOnDeparture(board_, range.lender);
  }
  return board_.Fail(absl::UnavailableError(absl::StrCat(
      "rank ", board_.position().rank, " cannot read the buffer of rank ", range.lender, " (",
      read.message(), "); if the buffers are valid, set SCCL_PROTO=staged")));
}

void Loans::Revoke() const {
  for (int rank = 0; rank < std::ssize(neighbours_); ++rank) {
    if (neighbours_[rank].process) continue;
    while (board_.entry(rank).borrowing().load() != 0) std::this_thread::yield();
  }
}

bool Loans::has_other_processes() const {
  return std::ranges::any_of(neighbours_, [](const Neighbour& n) { return n.process != nullptr; });
}

}  // namespace sccl::shm
