#include "sccl/dfx/rank_state.h"

#include <cstring>
#include <span>
#include <string_view>

namespace sccl {
namespace {

std::string_view TextIn(std::span<const char> field) {
  return {field.data(), strnlen(field.data(), field.size())};
}

}  // namespace

CallRecord CallRecord::Of(const Call& call) {
  CallRecord record{.signature = call.signature};
  if (call.extras != nullptr) {
    record.debug_number = call.extras->debug_number;
    call.extras->tag.copy(record.tag.data(), record.tag.size());
    call.extras->algorithm.copy(record.algorithm.data(), record.algorithm.size());
  }
  return record;
}

std::string CallRecord::Describe() const {
  return signature.Describe(DescribeLabels(TextIn(tag), TextIn(algorithm), debug_number));
}

}  // namespace sccl
