#include "tests/support/reference.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

namespace sccl::test {
namespace {

struct Format {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  double largest;
  bool has_infinity;
  uint64_t nan;

  uint64_t sign() const { return uint64_t{1} << (exponent_bits + mantissa_bits); }
  bool saturates() const { return exponent_bits + mantissa_bits == 7; }
};

std::optional<Format> FormatOf(scclDataType_t type) {
  // clang-format off
  switch (type) {
    case scclFloat8e4m3: return Format{4, 3, 7, 448, false, 0x7f};
    case scclFloat8e5m2: return Format{5, 2, 15, 57344, true, 0x7e};
    case scclFloat8e4m3fnuz: return Format{4, 3, 8, 240, false, 0x80};
    case scclFloat8e5m2fnuz: return Format{5, 2, 16, 57344, false, 0x80};
    case scclFloat16: return Format{5, 10, 15, 65504, true, 0x7e00};
    case scclBfloat16: return Format{8, 7, 127, 0x1.fep127, true, 0x7fc0};
    case scclFloat32: return Format{8, 23, 127, 0x1.fffffep127, true, 0x7fc00000};
    default: return std::nullopt;
  }
  // clang-format on
}

bool IsSigned(scclDataType_t type) {
  return type == scclInt8 || type == scclInt16 || type == scclInt32 || type == scclInt64;
}

uint64_t BitsAt(std::span<const std::byte> elements, scclDataType_t type, size_t index) {
  uint64_t bits = 0;
  std::memcpy(&bits, &elements[index * BytesOf(type)], BytesOf(type));
  return bits;
}

__int128 IntegerOf(scclDataType_t type, uint64_t bits) {
  if (type == scclBool) return bits != 0 ? 1 : 0;
  const __int128 range = __int128{1} << (8 * BytesOf(type));
  return IsSigned(type) && bits >= range / 2 ? bits - range : bits;
}

template <class F>
F Join(scclRedOp_t op, F a, F b) {
  if (op == scclProd) return a * b;
  if (op != scclMin && op != scclMax) return a + b;
  if (std::isnan(a) || std::isnan(b)) return std::numeric_limits<F>::quiet_NaN();
  const bool a_is_lower = a < b || (a == b && std::signbit(a));
  return a_is_lower == (op == scclMin) ? a : b;
}

template <class F>
F Tree(scclRedOp_t op, std::span<const F> values) {
  if (values.size() == 1) return values[0];
  const size_t left = std::bit_floor(values.size() - 1);
  return Join(op, Tree(op, values.first(left)), Tree(op, values.subspan(left)));
}

template <class F>
double ReduceFloats(std::span<const uint64_t> bits, scclDataType_t type, scclRedOp_t op,
                    std::span<const std::byte> factors) {
  const auto value = [type](uint64_t element) {
    return IsFloat(type) ? static_cast<F>(Decode(type, element))
                         : static_cast<F>(IntegerOf(type, element));
  };
  std::vector<F> values;
  for (size_t rank = 0; rank < bits.size(); ++rank) {
    values.push_back(value(bits[rank]));
    if (op == kPreMulSum) values.back() *= value(BitsAt(factors, type, rank));
  }
  const F total = Tree<F>(op, values);
  return op == scclAvg ? total / static_cast<F>(bits.size()) : total;
}

uint64_t ReduceIntegers(std::span<const uint64_t> bits, scclDataType_t type, scclRedOp_t op,
                        std::span<const std::byte> factors) {
  const auto wrapped_product = [](__int128 a, __int128 b) {
    const uint64_t product = static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
    return __int128{product};
  };
  __int128 total = 0;
  for (size_t rank = 0; rank < bits.size(); ++rank) {
    __int128 value = IntegerOf(type, bits[rank]);
    if (op == kPreMulSum) value = wrapped_product(value, BitsAt(factors, type, rank));
    // clang-format off
    switch (rank == 0 ? scclSum : op) {
      case scclProd: total = wrapped_product(total, value); break;
      case scclMin: total = std::min(total, value); break;
      case scclMax: total = std::max(total, value); break;
      case scclAnd: total &= value; break;
      case scclOr: total |= value; break;
      case scclXor: total ^= value; break;
      default: total += value;
    }
    // clang-format on
  }
  if (op == scclAvg) total /= static_cast<__int128>(bits.size());
  return static_cast<uint64_t>(type == scclBool ? static_cast<int>(total != 0) : total);
}

}  // namespace

size_t BytesOf(scclDataType_t type) {
  if (type == scclInt64 || type == scclUint64 || type == scclFloat64) return 8;
  if (type == scclInt32 || type == scclUint32 || type == scclFloat32) return 4;
  return type == scclInt16 || type == scclUint16 || type == scclFloat16 || type == scclBfloat16 ? 2
                                                                                                : 1;
}

bool IsFloat(scclDataType_t type) { return type == scclFloat64 || FormatOf(type); }

std::vector<scclRedOp_t> OperatorsOf(scclDataType_t type) {
  std::vector<scclRedOp_t> ops = {scclSum, scclProd, scclMin, scclMax};
  if (type != scclBool) ops.insert(ops.end(), {scclAvg, kPreMulSum});
  if (!IsFloat(type)) ops.insert(ops.end(), {scclAnd, scclOr, scclXor});
  return ops;
}

std::vector<scclDataType_t> OutputTypesOf(scclDataType_t type, scclRedOp_t op) {
  if (op < 0 || type == scclBool) return {type};
  if (BytesOf(type) == 1) return {type, scclFloat16, scclBfloat16, scclFloat32};
  if (BytesOf(type) == 2 && IsFloat(type)) return {type, scclFloat32};
  return {type};
}

double Decode(scclDataType_t type, uint64_t bits) {
  if (type == scclFloat64) return std::bit_cast<double>(bits);
  const Format format = *FormatOf(type);
  const double sign = (bits & format.sign()) != 0 ? -1 : 1;
  const uint64_t one = uint64_t{1} << format.mantissa_bits;
  const uint64_t mantissa = bits % one;
  const auto exponent = static_cast<int>(bits % format.sign() / one);
  const double magnitude =
      std::ldexp(static_cast<double>(exponent == 0 ? mantissa : one + mantissa),
                 std::max(exponent, 1) - format.bias - format.mantissa_bits);
  if (bits != format.nan && magnitude <= format.largest) return sign * magnitude;
  return format.has_infinity && mantissa == 0 ? sign * INFINITY : NAN;
}

uint64_t Encode(scclDataType_t type, double value) {
  if (type == scclFloat64) {
    return std::isnan(value) ? 0x7ff8000000000000 : std::bit_cast<uint64_t>(value);
  }
  const Format format = *FormatOf(type);
  if (std::isnan(value)) return format.nan;
  const auto last_place = [&format](double magnitude) {
    return std::max(magnitude == 0 ? INT_MIN : std::ilogb(magnitude), 1 - format.bias) -
           format.mantissa_bits;
  };
  double magnitude = std::min(std::abs(value), 2 * format.largest);
  magnitude = std::ldexp(std::nearbyint(std::ldexp(magnitude, -last_place(magnitude))),
                         last_place(magnitude));
  const bool negative = std::signbit(value) && (magnitude != 0 || format.nan != format.sign());
  const uint64_t sign = negative ? format.sign() : 0;
  const uint64_t one = uint64_t{1} << format.mantissa_bits;
  if (magnitude > format.largest && !format.saturates()) return sign | (format.sign() - one);
  magnitude = std::min(magnitude, format.largest);
  const int place = last_place(magnitude);
  const auto binades = static_cast<uint64_t>(place + format.mantissa_bits + format.bias - 1);
  return sign | (binades * one + static_cast<uint64_t>(std::ldexp(magnitude, -place)));
}

Bytes RandomElements(scclDataType_t type, size_t count, std::mt19937_64& random) {
  const size_t size = BytesOf(type);
  const uint64_t top = uint64_t{1} << (8 * size - 1);
  const uint64_t extremes[] = {0, 1, 3, top, top + 1, top - 1, ~uint64_t{0}};
  Bytes elements(count * size);
  for (size_t i = 0; i < count; ++i) {
    uint64_t bits = random();
    const uint64_t kind = random() % 16;
    if (kind == 0) bits = extremes[bits % std::size(extremes)];
    if (kind > 2 && IsFloat(type)) {
      bits = Encode(type, std::uniform_real_distribution(-4.0, 4.0)(random));
    }
    if (kind > 2 && type == scclBool) bits %= 2;
    std::memcpy(&elements[i * size], &bits, size);
  }
  return elements;
}

Bytes Reduce(std::span<const Bytes> inputs, scclDataType_t type, scclDataType_t output_type,
             scclRedOp_t op, std::span<const std::byte> factors) {
  const size_t count = inputs[0].size() / BytesOf(type);
  Bytes result(count * BytesOf(output_type));
  std::vector<uint64_t> bits(inputs.size());
  for (size_t i = 0; i < count; ++i) {
    for (size_t rank = 0; rank < inputs.size(); ++rank) bits[rank] = BitsAt(inputs[rank], type, i);
    const uint64_t element =
        !IsFloat(output_type) ? ReduceIntegers(bits, type, op, factors)
        : type == scclFloat64 ? Encode(output_type, ReduceFloats<double>(bits, type, op, factors))
                              : Encode(output_type, ReduceFloats<float>(bits, type, op, factors));
    std::memcpy(&result[i * BytesOf(output_type)], &element, BytesOf(output_type));
  }
  return result;
}

}  // namespace sccl::test
