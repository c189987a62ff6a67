#include "cli/perf/data.h"

#include <algorithm>
#include <bit>
#include <type_traits>

#include "cli/perf/layout.h"
#include "sccl/core/arithmetic.h"

namespace sccl::perf {
namespace {

int Multiplier(int rank) { return rank % 2 == 0 ? 2 : -1; }

// Whole numbers up to 2 to this power are exact in `type`.
int Precision(DataType type) {
  switch (type) {
    case DataType::kFloat64:
      return 53;
    case DataType::kFloat32:
      return 24;
    case DataType::kFloat16:
      return 11;
    case DataType::kBfloat16:
      return 8;
    case DataType::kFloat8E4M3:
    case DataType::kFloat8E4M3Fnuz:
      return 4;
    default:
      return 3;
  }
}

}  // namespace

Data::Data(DataType type, ReduceOp op, int ranks, uint64_t seed)
    : type_(InfoOf(type)), op_(op), ranks_(ranks), seed_(seed) {
  const bool adds = op == ReduceOp::kSum || op == ReduceOp::kAvg || op == ReduceOp::kPreMulSum;
  const int terms = adds ? ranks * (op == ReduceOp::kPreMulSum ? 2 : 1) : 1;
  // With many ranks a narrow type runs out of room, and the sum is exact only in its accumulator.
  largest_float_ = std::max<uint64_t>(2, (uint64_t{1} << Precision(type)) / terms);
}

Pattern Data::Range(int source, size_t first, size_t count) const {
  return Pattern(first, count, type_.size,
                 [&](size_t position) { return Element(source, position); });
}

uint64_t Data::Scalar(int rank) const {
  return type_.kind == TypeKind::kFloat ? EncodeFloat(Multiplier(rank))
                                        : static_cast<uint64_t>(Multiplier(rank));
}

uint64_t Data::Element(int source, size_t position) const {
  const bool reduced = source == kAllRanks;
  if (type_.kind == TypeKind::kFloat) {
    return EncodeFloat(reduced ? FloatResult(position) : FloatInput(source, position));
  }
  return static_cast<uint64_t>(reduced ? IntegerResult(position) : IntegerInput(source, position));
}

double Data::FloatInput(int rank, size_t position) const {
  const uint64_t random = Scramble(seed_, rank, position);
  const double sign = random % 2 == 0 ? 1 : -1;
  if (op_ == ReduceOp::kProd) {
    // At each position one rank has any number, the next has 2, and the rest have 1.
    const size_t turn = (rank + position) % ranks_;
    if (turn != 0) return turn == 1 ? 2 * sign : sign;
  }
  return sign * static_cast<double>(1 + random / 2 % largest_float_);
}

double Data::FloatResult(size_t position) const {
  const auto term = [&](int rank) {
    return FloatInput(rank, position) * (op_ == ReduceOp::kPreMulSum ? Multiplier(rank) : 1);
  };
  double result = term(0);
  for (int rank = 1; rank < ranks_; ++rank) {
    const double value = term(rank);
    result = op_ == ReduceOp::kProd  ? result * value
             : op_ == ReduceOp::kMax ? std::max(result, value)
             : op_ == ReduceOp::kMin ? std::min(result, value)
                                     : result + value;
  }
  // A quotient of floats that is rounded to double first still rounds to the same float.
  return op_ == ReduceOp::kAvg ? result / ranks_ : result;
}

uint64_t Data::EncodeFloat(double value) const {
  return VisitType(type_.type, [value]<typename T>(T) -> uint64_t {
    if constexpr (IsSmallFloat<T>) {
      return T::From(static_cast<float>(value)).bits;
    } else if constexpr (std::is_same_v<T, float>) {
      return std::bit_cast<uint32_t>(static_cast<float>(value));
    } else {
      return std::bit_cast<uint64_t>(value);
    }
  });
}

__int128 Data::IntegerInput(int rank, size_t position) const {
  uint64_t random = Scramble(seed_, rank, position);
  if (type_.kind == TypeKind::kBool) {
    // Ranks mostly agree, so that "and" and "or" give both answers however many ranks there are.
    return (random % (ranks_ + 1) == 0) != (position % 2 == 0) ? 1 : 0;
  }
  if (op_ == ReduceOp::kProd) random |= 1;  // Odd factors never wrap to zero.
  const int unused_bits = 64 - 8 * type_.size;
  random <<= unused_bits;
  if (type_.kind == TypeKind::kSigned) return static_cast<int64_t>(random) >> unused_bits;
  return random >> unused_bits;
}

__int128 Data::IntegerResult(size_t position) const {
  const auto term = [&](int rank) {
    return IntegerInput(rank, position) * (op_ == ReduceOp::kPreMulSum ? Multiplier(rank) : 1);
  };
  __int128 result = term(0);
  for (int rank = 1; rank < ranks_; ++rank) {
    const __int128 value = term(rank);
    switch (op_) {
      case ReduceOp::kSum:
      case ReduceOp::kAvg:
      case ReduceOp::kPreMulSum:
        result += value;
        break;
      case ReduceOp::kProd:
        result = static_cast<uint64_t>(result) * static_cast<uint64_t>(value);
        break;
      case ReduceOp::kMax:
        result = std::max(result, value);
        break;
      case ReduceOp::kMin:
        result = std::min(result, value);
        break;
      case ReduceOp::kAnd:
        result &= value;
        break;
      case ReduceOp::kOr:
        result |= value;
        break;
      case ReduceOp::kXor:
        result ^= value;
        break;
    }
  }
  if (type_.kind == TypeKind::kBool) return result != 0 ? 1 : 0;
  return op_ == ReduceOp::kAvg ? result / ranks_ : result;
}

}  // namespace sccl::perf
