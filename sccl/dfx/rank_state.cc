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

void CallRecord::Label(const CallExtras& extras) {
  debug_number = extras.debug_number;
  extras.tag.copy(tag.data(), tag.size());
  extras.algorithm.copy(algorithm.data(), algorithm.size());
}

std::string CallRecord::Describe() const {
  return signature.Describe(DescribeLabels(TextIn(tag), TextIn(algorithm), debug_number));
}

}  // namespace sccl
