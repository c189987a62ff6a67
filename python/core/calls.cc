#include "python/core/calls.h"

#include "python/core/call.h"

namespace sccl::python {
namespace {

// For a call that is in place unless it is given `out`.
struct Operands {
  explicit Operands(Call& call)
      : result(call.arguments()[kOut] != nullptr ? kOut : kData),
        in(result == kData ? call.Write(kData) : call.Read(kData)),
        out(result == kData ? in : call.Write(kOut)) {}

  Parameter result;
  const Array& in;
  const Array& out;
};

Owned AllReduce(Call& call) {
  const Operands arrays(call);
  call.ExpectSize(arrays.result, arrays.in.size());
  call.Make([&, op = call.Operator()](auto... where) {
    return scclAllReduce(arrays.in.data(), arrays.out.data(), arrays.in.count(), call.type(), op,
                         where...);
  });
  return call.Result(arrays.result);
}

Owned Reduce(Call& call) {
  const int root = call.Root();
  const auto reduce = [&](const Array& in, void* out) {
    call.Make([&, op = call.Operator()](auto... where) {
      return scclReduce(in.data(), out, in.count(), call.type(), op, root, where...);
    });
  };
  if (root != call.rank()) {
    reduce(call.Read(kData), nullptr);
    return Share(Py_None);
  }
  const Operands arrays(call);
  call.ExpectSize(arrays.result, arrays.in.size());
  reduce(arrays.in, arrays.out.data());
  return call.Result(arrays.result);
}

Owned Broadcast(Call& call) {
  const int root = call.Root();
  const Array& data = root == call.rank() ? call.Read(kData) : call.Write(kData);
  call.Make([&](auto... where) {
    return scclBcast(data.data(), data.count(), call.type(), root, where...);
  });
  return call.Result(kData);
}

Owned AllGather(Call& call) {
  const Array& in = call.Read(kData);
  const Array& out = call.Write(kOut);
  if (call.arguments()[kCounts] != nullptr) {
    const Blocks blocks = call.Cut(kOut, kCounts);
    call.ExpectSize(kData, blocks.counts[call.rank()] / in.element().lanes);
    call.Make([&](auto... where) {
      return scclAllGatherV(in.data(), in.count(), out.data(), blocks.counts.data(),
                            blocks.offsets.data(), call.type(), where...);
    });
  } else {
    call.ExpectSize(kOut, in.size() * call.ranks());
    call.Make([&](auto... where) {
      return scclAllGather(in.data(), out.data(), in.count(), call.type(), where...);
    });
  }
  return call.Result(kOut);
}

Owned ReduceScatter(Call& call) {
  const Array& in = call.Read(kData);
  const Array& out = call.Write(kOut);
  const scclRedOp_t op = call.Operator();
  if (call.arguments()[kCounts] != nullptr) {
    const Blocks blocks = call.Cut(kData, kCounts);
    call.ExpectSize(kOut, blocks.counts[call.rank()] / in.element().lanes);
    call.Make([&](auto... where) {
      return scclReduceScatterV(in.data(), blocks.counts.data(), blocks.offsets.data(), out.data(),
                                out.count(), call.type(), op, where...);
    });
  } else {
    call.ExpectSize(kData, out.size() * call.ranks());
    call.Make([&](auto... where) {
      return scclReduceScatter(in.data(), out.data(), out.count(), call.type(), op, where...);
    });
  }
  return call.Result(kOut);
}

Owned Gather(Call& call) {
  const int root = call.Root();
  const Array& in = call.Read(kData);
  void* const out = root == call.rank() ? call.Write(kOut).data() : nullptr;
  if (root == call.rank()) call.ExpectSize(kOut, in.size() * call.ranks());
  call.Make([&](auto... where) {
    return scclGather(in.data(), out, in.count(), call.type(), root, where...);
  });
  return root == call.rank() ? call.Result(kOut) : Share(Py_None);
}

Owned Scatter(Call& call) {
  const int root = call.Root();
  if (call.arguments()[kOut] == nullptr) Raise(PyExc_TypeError, "out is None; expected an array");
  const Array& out = call.Write(kOut);
  const void* const in = root == call.rank() ? call.Read(kData).data() : nullptr;
  if (root == call.rank()) call.ExpectSize(kData, out.size() * call.ranks());
  call.Make([&](auto... where) {
    return scclScatter(in, out.data(), out.count(), call.type(), root, where...);
  });
  return call.Result(kOut);
}

Owned AllToAll(Call& call) {
  const Operands arrays(call);
  if (call.arguments()[kCounts] != nullptr || call.arguments()[kOutCounts] != nullptr) {
    const Blocks sent = call.Cut(kData, kCounts);
    const Blocks received = call.Cut(arrays.result, kOutCounts);
    call.Make([&](auto... where) {
      return scclAlltoAllV(arrays.in.data(), sent.counts.data(), sent.offsets.data(),
                           arrays.out.data(), received.counts.data(), received.offsets.data(),
                           call.type(), where...);
    });
  } else {
    call.ExpectSize(arrays.result, arrays.in.size());
    call.Make([&, count = call.EvenBlock(kData)](auto... where) {
      return scclAlltoAll(arrays.in.data(), arrays.out.data(), count, call.type(), where...);
    });
  }
  return call.Result(arrays.result);
}

Owned Barrier(Call& call) {
  call.Make(scclBarrier);
  return Share(Py_None);
}

// A send if there is `data`, and a receive if there is `out`. Returns the sender of what came.
Owned Transfer(Call& call) {
  const Arguments& arguments = call.arguments();
  const Array* const in = arguments[kData] != nullptr ? &call.Read(kData) : nullptr;
  const Array* const out = arguments[kOut] != nullptr ? &call.Write(kOut) : nullptr;
  const int dest = arguments.Int(kDest, 0);
  const int tag = arguments.Int(kTag, 0);
  int source = arguments.Int(kSource, SCCL_ANY_SOURCE);
  const bool from_anyone = out != nullptr && source == SCCL_ANY_SOURCE;
  if (from_anyone && !call.on_host()) Raise(PyExc_ValueError, "source is None; expected a rank");

  const auto send = [&](auto... where) {
    return scclSendTagged(in->data(), in->count(), call.type(), dest, tag, where...);
  };
  const auto receive = [&](auto... where) {
    return scclRecvTagged(out->data(), out->count(), call.type(), source, tag,
                          from_anyone ? &source : nullptr, where...);
  };
  call.Make([&](auto... where) {
    if (out == nullptr) return send(where...);
    if (in == nullptr) return receive(where...);
    scclGroupStart();
    if (send(where...) == scclSuccess) receive(where...);
    return scclGroupEnd();
  });
  return out != nullptr ? Own(PyLong_FromLong(source)) : Share(Py_None);
}

template <const Signature& kSignature, Owned (*kBody)(Call&)>
Owned Enter(PyObject* self, PyObject* const* values, Py_ssize_t positional, PyObject* keywords) {
  Call call(self, kSignature, {values, positional, keywords});
  return kBody(call);
}

template <const Signature& kSignature, Owned (*kBody)(Call&)>
PyMethodDef Method(const char* doc) {
  return {kSignature.method, AsEntry<Enter<kSignature, kBody>>(), METH_FASTCALL | METH_KEYWORDS,
          doc};
}

constexpr Signature kAllReduce{"all_reduce", 1, 2, {kData, kOut, kOp, kStream}};
constexpr Signature kReduce{"reduce", 1, 2, {kData, kOut, kRoot, kOp, kStream}};
constexpr Signature kBroadcast{"broadcast", 1, 1, {kData, kRoot, kStream}};
constexpr Signature kAllGather{"all_gather", 2, 2, {kData, kOut, kCounts, kStream}};
constexpr Signature kReduceScatter{"reduce_scatter", 2, 2, {kData, kOut, kOp, kCounts, kStream}};
constexpr Signature kGather{"gather", 1, 2, {kData, kOut, kRoot, kStream}};
constexpr Signature kScatter{"scatter", 0, 2, {kData, kOut, kRoot, kStream}};
constexpr Signature kAllToAll{"all_to_all", 1, 2, {kData, kOut, kCounts, kOutCounts, kStream}};
constexpr Signature kBarrier{"barrier", 0, 0, {kStream}};
constexpr Signature kSend{"send", 2, 2, {kData, kDest, kTag, kStream}};
constexpr Signature kRecv{"recv", 1, 2, {kOut, kSource, kTag, kStream}};
constexpr Signature kSendRecv{"send_recv", 3, 4, {kData, kDest, kOut, kSource, kTag, kStream}};

}  // namespace

std::vector<PyMethodDef> CallMethods() {
  return {
      Method<kAllReduce, AllReduce>(
          "all_reduce($self, data, out=None, *, op='sum', stream=None)\n--\n\n"
          "Reduces all ranks' data into out, or in place, and returns that."),
      Method<kReduce, Reduce>(
          "reduce($self, data, out=None, *, root=0, op='sum', stream=None)\n--\n\n"
          "As all_reduce, for the root alone. The others get None."),
      Method<kBroadcast, Broadcast>("broadcast($self, data, *, root=0, stream=None)\n--\n\n"
                                    "Copies the root's data into the others', and returns it."),
      Method<kAllGather, AllGather>(
          "all_gather($self, data, out, *, counts=None, stream=None)\n--\n\n"
          "Joins all ranks' data in out, and returns that."),
      Method<kReduceScatter, ReduceScatter>(
          "reduce_scatter($self, data, out, *, op='sum', counts=None, stream=None)\n--\n\n"
          "Reduces this rank's block of all ranks' data into out, and returns that."),
      Method<kGather, Gather>("gather($self, data, out=None, *, root=0, stream=None)\n--\n\n"
                              "As all_gather, for the root alone. The others get None."),
      Method<kScatter, Scatter>(
          "scatter($self, data, out, *, root=0, stream=None)\n--\n\n"
          "Copies this rank's block of the root's data into out, and returns that."),
      Method<kAllToAll, AllToAll>(
          "all_to_all($self, data, out=None, *, counts=None, out_counts=None, stream=None)\n--\n\n"
          "Sends block r of data to rank r, and returns what came: in out, or in place."),
      Method<kBarrier, Barrier>("barrier($self, *, stream=None)\n--\n\nWaits for all ranks."),
      Method<kSend, Transfer>("send($self, data, dest, *, tag=0, stream=None)\n--\n\n"
                              "Sends data. It may wait for the receive."),
      Method<kRecv, Transfer>("recv($self, out, source=None, *, tag=0, stream=None)\n--\n\n"
                              "Receives from source, or from any rank, and returns the sender."),
      Method<kSendRecv, Transfer>(
          "send_recv($self, data, dest, out, source=None, *, tag=0, stream=None)\n--\n\n"
          "A send and a receive that do not wait for each other. Returns the sender."),
  };
}

}  // namespace sccl::python
