// SCCL's C++ API: owning handles, spans and typed results over sccl.h, whose comments give each
// call's contract. It needs C++20 and nothing else, and it throws nothing.
//
//   auto comm = sccl::Comm::FromEnv();
//   if (!comm.ok()) return Die(comm.status().message());
//   std::vector<float> gradients = ...;
//   sccl::Status status = comm->AllReduce(gradients, gradients);
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include "sccl.h"

namespace sccl {
inline namespace v0 {

class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(scclResult_t code, std::string message) : code_(code), message_(std::move(message)) {}

  // The result of a C call on `comm`, which may be null, with its diagnosis.
  static Status Of(scclResult_t code, scclComm_t comm = nullptr) {
    if (code == scclSuccess || code == scclInProgress) return {code, {}};
    return {code, scclGetLastError(comm)};
  }

  bool ok() const { return code_ == scclSuccess; }
  scclResult_t code() const { return code_; }
  const std::string& message() const { return message_; }

 private:
  scclResult_t code_ = scclSuccess;
  std::string message_;
};

// A handle, which is null unless the status is OK or, for a non-blocking creation, in progress.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(Status status, T value) : status_(std::move(status)), value_(std::move(value)) {}

  bool ok() const { return status_.ok(); }
  const Status& status() const { return status_; }
  T& operator*() & { return value_; }
  T&& operator*() && { return std::move(value_); }
  T* operator->() { return &value_; }

 private:
  Status status_;
  T value_;
};

// The SCCL type of a C++ type. Specialize it for your own 16- and 8-bit floats.
template <class T>
struct TypeOf;
template <>
struct TypeOf<bool> : std::integral_constant<scclDataType_t, scclBool> {};
template <>
struct TypeOf<std::byte> : std::integral_constant<scclDataType_t, scclUint8> {};
template <>
struct TypeOf<float> : std::integral_constant<scclDataType_t, scclFloat32> {};
template <>
struct TypeOf<double> : std::integral_constant<scclDataType_t, scclFloat64> {};
template <std::signed_integral T>
struct TypeOf<T> : std::integral_constant<scclDataType_t, sizeof(T) == 1   ? scclInt8
                                                          : sizeof(T) == 2 ? scclInt16
                                                          : sizeof(T) == 4 ? scclInt32
                                                                           : scclInt64> {};
template <std::unsigned_integral T>
struct TypeOf<T> : std::integral_constant<scclDataType_t, sizeof(T) == 1   ? scclUint8
                                                          : sizeof(T) == 2 ? scclUint16
                                                          : sizeof(T) == 4 ? scclUint32
                                                                           : scclUint64> {};

// Any contiguous range of such a type. `Void` is const for an input.
template <class Void>
struct Buffer {
  Buffer() = default;
  template <std::ranges::contiguous_range Range>
  // NOLINTNEXTLINE(google-explicit-constructor,bugprone-forwarding-reference-overload)
  Buffer(Range&& range)
      : data(std::ranges::data(range)),
        count(std::ranges::size(range)),
        type(TypeOf<std::ranges::range_value_t<Range>>::value) {}

  Void* data = nullptr;
  size_t count = 0;
  scclDataType_t type = scclSameType;
};
using Input = Buffer<const void>;
using Output = Buffer<void>;

namespace detail {
template <auto kDestroy>
struct Destroyer {
  template <class T>
  void operator()(T* handle) const {
    kDestroy(handle);
  }
};
}  // namespace detail

// A host stream.
class Stream {
 public:
  static Result<Stream> Create() {
    scclStream_t stream = nullptr;
    const Status status = Status::Of(scclStreamCreate(&stream));
    return {status, Stream(stream)};
  }

  scclStream_t get() const { return stream_.get(); }
  Status Wait() const { return Status::Of(scclStreamWait(get())); }
  Status Test() const { return Status::Of(scclStreamTest(get())); }

 private:
  explicit Stream(scclStream_t stream) : stream_(stream) {}

  std::unique_ptr<void, detail::Destroyer<scclStreamDestroy>> stream_;
};

// A persistent plan.
class Plan {
 public:
  explicit Plan(scclPlan_t plan) : plan_(plan) {}

  scclPlan_t get() const { return plan_.get(); }
  Status Launch(scclStream_t stream = nullptr) const {
    return Status::Of(scclPlanLaunch(get(), stream));
  }
  Status LaunchTiled(int tiles, scclStream_t stream) const {
    return Status::Of(scclPlanLaunchTiled(get(), tiles, stream));
  }
  Status MarkReady(int tile) const { return Status::Of(scclPlanMarkReady(get(), tile)); }

 private:
  std::unique_ptr<scclPlan, detail::Destroyer<scclPlanDestroy>> plan_;
};

// Makes the calls in `calls()` as one group.
template <std::invocable Calls>
Status Group(Calls calls) {
  scclGroupStart();
  calls();
  return Status::Of(scclGroupEnd());
}

// A communicator. Counts come from the buffers' sizes, which must fit each other. A buffer that a
// rank does not use may be `{}`. For the V forms and other options, use Launch.
class Comm {
 public:
  // Takes over `comm`, which may be null.
  explicit Comm(scclComm_t comm = nullptr) : comm_(comm) {}

  static Result<Comm> FromEnv(int device = SCCL_HOST) {
    return Make([&](scclComm_t* comm) { return scclCommInitFromEnv(comm, device); });
  }
  static Result<Comm> FromId(const scclUniqueId& id, int rank, int size, int device = SCCL_HOST,
                             const scclConfig_t* config = nullptr) {
    return Make([&](scclComm_t* comm) {
      return scclCommInitRankConfig(comm, size, id, rank, config, device);
    });
  }
  Result<Comm> Split(int color, int key, const scclConfig_t* config = nullptr) const {
    return Make([&](scclComm_t* comm) { return scclCommSplit(get(), color, key, comm, config); });
  }
  Result<Comm> Shrink(int flags = SCCL_SHRINK_SURVIVORS, std::span<const int> excluded = {},
                      const scclConfig_t* config = nullptr) const {
    return Make([&](scclComm_t* comm) {
      return scclCommShrink(get(), excluded.data(), static_cast<int>(excluded.size()), comm, config,
                            flags);
    });
  }
  Result<Comm> Grow(int size, const scclUniqueId* id, const scclConfig_t* config = nullptr) const {
    return Make([&](scclComm_t* comm) { return scclCommGrow(get(), size, id, comm, config); });
  }
  Result<Comm> Subset(std::span<const int> ranks, const scclConfig_t* config = nullptr) const {
    return Make([&](scclComm_t* comm) {
      return scclCommCreateFromRanks(get(), static_cast<int>(ranks.size()), ranks.data(), comm,
                                     config);
    });
  }

  // The destructor does this too, but cannot report an error.
  Status Destroy() { return Status::Of(scclCommDestroy(comm_.release())); }
  // Safe while another thread is in a call.
  Status Abort() {
    comm_.get_deleter().aborted = true;
    return Status::Of(scclCommAbort(get()));
  }

  scclComm_t get() const { return comm_.get(); }
  int rank() const { return Read(scclCommUserRank); }
  int size() const { return Read(scclCommCount); }

  Status AsyncError() const {
    scclResult_t error = scclSuccess;
    const scclResult_t result = scclCommGetAsyncError(get(), &error);
    return Check(result != scclSuccess ? result : error);
  }

  Status AllReduce(Input in, Output out, scclRedOp_t op = scclSum,
                   scclStream_t stream = nullptr) const {
    if (!Fits(in, out)) return Misfit("AllReduce", in, out);
    return Check(scclAllReduce(in.data, out.data, in.count, in.type, op, get(), stream));
  }
  Status Reduce(Input in, Output out, int root, scclRedOp_t op = scclSum,
                scclStream_t stream = nullptr) const {
    if (!Fits(in, out) && rank() == root) return Misfit("Reduce", in, out);
    return Check(scclReduce(in.data, out.data, in.count, in.type, op, root, get(), stream));
  }
  Status Broadcast(Output data, int root, scclStream_t stream = nullptr) const {
    return Check(scclBcast(data.data, data.count, data.type, root, get(), stream));
  }
  Status AllGather(Input in, Output out, scclStream_t stream = nullptr) const {
    if (!Fits(in, out, size())) return Misfit("AllGather", in, out);
    return Check(scclAllGather(in.data, out.data, in.count, in.type, get(), stream));
  }
  Status Gather(Input in, Output out, int root, scclStream_t stream = nullptr) const {
    if (!Fits(in, out, size()) && rank() == root) return Misfit("Gather", in, out);
    return Check(scclGather(in.data, out.data, in.count, in.type, root, get(), stream));
  }
  Status ReduceScatter(Input in, Output out, scclRedOp_t op = scclSum,
                       scclStream_t stream = nullptr) const {
    if (!Fits(out, in, size())) return Misfit("ReduceScatter", in, out);
    return Check(scclReduceScatter(in.data, out.data, out.count, out.type, op, get(), stream));
  }
  Status Scatter(Input in, Output out, int root, scclStream_t stream = nullptr) const {
    if (!Fits(out, in, size()) && rank() == root) return Misfit("Scatter", in, out);
    return Check(scclScatter(in.data, out.data, out.count, out.type, root, get(), stream));
  }
  Status AlltoAll(Input in, Output out, scclStream_t stream = nullptr) const {
    const auto ranks = static_cast<size_t>(size());
    if (!Fits(in, out) || in.count % ranks != 0) return Misfit("AlltoAll", in, out);
    return Check(scclAlltoAll(in.data, out.data, in.count / ranks, in.type, get(), stream));
  }
  Status Barrier(scclStream_t stream = nullptr) const { return Check(scclBarrier(get(), stream)); }

  Status Send(Input in, int peer, int tag = 0, scclStream_t stream = nullptr) const {
    return Check(scclSendTagged(in.data, in.count, in.type, peer, tag, get(), stream));
  }
  Status Recv(Output out, int peer, int tag = 0, int* source = nullptr,
              scclStream_t stream = nullptr) const {
    return Check(scclRecvTagged(out.data, out.count, out.type, peer, tag, source, get(), stream));
  }

  Status Launch(const scclCall_t& call, scclStream_t stream = nullptr) const {
    return Check(scclLaunch(&call, get(), stream));
  }
  Result<Plan> Prepare(const scclCall_t& call, std::span<std::byte> scratch = {}) const {
    scclPlan_t plan = nullptr;
    const Status status =
        Check(scclPlanCreate(&plan, &call, scratch.data(), scratch.size(), get()));
    return {status, Plan(plan)};
  }

 private:
  struct Destroyer {
    void operator()(scclComm_t comm) const {
      if (!aborted) scclCommDestroy(comm);
    }
    bool aborted;
  };

  template <class Create>
  static Result<Comm> Make(Create create) {
    scclComm_t comm = nullptr;
    const Status status = Status::Of(create(&comm));
    return {status, Comm(comm)};
  }

  // -1 if the communicator is not usable.
  int Read(scclResult_t (*read)(scclComm_t, int*)) const {
    int value = -1;
    read(get(), &value);
    return value;
  }

  Status Check(scclResult_t result) const { return Status::Of(result, get()); }

  template <class Part, class Whole>
  static bool Fits(Part part, Whole whole, int parts = 1) {
    return part.type == whole.type && (parts < 0 || part.count * parts == whole.count);
  }

  Status Misfit(const std::string& operation, Input in, Output out) const {
    const auto describe = [](auto buffer) {
      return std::to_string(buffer.count) + " elements of scclDataType_t " +
             std::to_string(buffer.type);
    };
    const std::string reason = operation + ": the input has " + describe(in) + " and the output " +
                               describe(out) + "; expected one type, and sizes that fit " +
                               std::to_string(size()) + " ranks";
    return {scclGroupRefuse(reason.c_str()), reason};
  }

  std::unique_ptr<scclComm, Destroyer> comm_;
};

// The precision probe. A null `comm` means all ranks of this process.
struct Probe {
  // Names the calls that are made while it lives.
  class Region {
   public:
    explicit Region(const char* name, scclComm_t comm = nullptr)
        : comm_(comm), status_(Status::Of(scclProbeRegionBegin(comm, name), comm)) {}
    Region(const Region&) = delete;
    Region& operator=(const Region&) = delete;
    ~Region() {
      if (status_.ok()) scclProbeRegionEnd(comm_);
    }

    const Status& status() const { return status_; }

   private:
    scclComm_t comm_;
    Status status_;
  };

  static Status Load(const char* path, const char* framework = nullptr) {
    return Status::Of(scclProbeLoad(path, framework));
  }
  static void Reset() { scclProbeReset(); }
  static void Flush() { scclProbeFlush(); }

  // As JSON; empty if the probe is off.
  static Result<std::string> Config() {
    const char* json = nullptr;
    const Status status = Status::Of(scclProbeGetConfig(&json));
    return {status, json != nullptr ? json : ""};
  }
  static bool SelectsRank(int rank) { return Ask(scclProbeSelectsRank, rank); }
  static bool SelectsStep(int64_t step) { return Ask(scclProbeSelectsStep, step); }
  static bool SelectsName(const char* name) { return Ask(scclProbeSelectsName, name); }

  static Status Step(scclComm_t comm = nullptr) { return Status::Of(scclProbeStep(comm), comm); }
  static Status SetStep(int64_t step, scclComm_t comm = nullptr) {
    return Status::Of(scclProbeSetStep(comm, step), comm);
  }
  // -1 if the communicator is not usable.
  static int64_t CurrentStep(scclComm_t comm = nullptr) {
    int64_t step = -1;
    scclProbeGetStep(comm, &step);
    return step;
  }
  static Status SetDirection(scclDirection_t direction, scclComm_t comm = nullptr) {
    return Status::Of(scclProbeSetDirection(comm, direction), comm);
  }

 private:
  template <class T>
  static bool Ask(scclResult_t (*selects)(T, int*), T what) {
    int selected = 0;
    selects(what, &selected);
    return selected != 0;
  }
};

}  // namespace v0
}  // namespace sccl
