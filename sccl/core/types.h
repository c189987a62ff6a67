// Element types and reduction operators.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace sccl {

// Numbered as in sccl.h.
enum class DataType : uint8_t {
  kInt8 = 0,
  kUint8 = 1,
  kInt32 = 2,
  kUint32 = 3,
  kInt64 = 4,
  kUint64 = 5,
  kFloat16 = 6,
  kFloat32 = 7,
  kFloat64 = 8,
  kBfloat16 = 9,
  kFloat8E4M3 = 10,
  kFloat8E5M2 = 11,
  kInt16 = 32,
  kUint16 = 33,
  kBool = 34,
  kFloat8E4M3Fnuz = 35,
  kFloat8E5M2Fnuz = 36,
};

enum class TypeKind : uint8_t { kNone, kSigned, kUnsigned, kBool, kFloat };

struct TypeInfo {
  DataType type;
  std::string_view name;
  uint8_t size;
  TypeKind kind;
};

inline constexpr auto kTypes = std::to_array<TypeInfo>({
    {DataType::kInt8, "int8", 1, TypeKind::kSigned},
    {DataType::kUint8, "uint8", 1, TypeKind::kUnsigned},
    {DataType::kInt16, "int16", 2, TypeKind::kSigned},
    {DataType::kUint16, "uint16", 2, TypeKind::kUnsigned},
    {DataType::kInt32, "int32", 4, TypeKind::kSigned},
    {DataType::kUint32, "uint32", 4, TypeKind::kUnsigned},
    {DataType::kInt64, "int64", 8, TypeKind::kSigned},
    {DataType::kUint64, "uint64", 8, TypeKind::kUnsigned},
    {DataType::kBool, "bool", 1, TypeKind::kBool},
    {DataType::kFloat8E4M3, "float8e4m3", 1, TypeKind::kFloat},
    {DataType::kFloat8E5M2, "float8e5m2", 1, TypeKind::kFloat},
    {DataType::kFloat8E4M3Fnuz, "float8e4m3fnuz", 1, TypeKind::kFloat},
    {DataType::kFloat8E5M2Fnuz, "float8e5m2fnuz", 1, TypeKind::kFloat},
    {DataType::kFloat16, "float16", 2, TypeKind::kFloat},
    {DataType::kBfloat16, "bfloat16", 2, TypeKind::kFloat},
    {DataType::kFloat32, "float32", 4, TypeKind::kFloat},
    {DataType::kFloat64, "float64", 8, TypeKind::kFloat},
});

namespace internal {
inline constexpr auto kTypesByNumber = [] {
  std::array<TypeInfo, 64> table{};
  table.fill({DataType{}, "unknown", 0, TypeKind::kNone});
  for (const TypeInfo& info : kTypes) table[static_cast<size_t>(info.type)] = info;
  return table;
}();
}  // namespace internal

constexpr const TypeInfo& InfoOf(DataType type) {
  return internal::kTypesByNumber[static_cast<size_t>(type) % internal::kTypesByNumber.size()];
}
constexpr size_t SizeOf(DataType type) { return InfoOf(type).size; }
constexpr std::string_view NameOf(DataType type) { return InfoOf(type).name; }

constexpr bool IsDataType(int number) {
  return static_cast<size_t>(number) < internal::kTypesByNumber.size() &&
         SizeOf(static_cast<DataType>(number)) != 0;
}

// The first five are numbered as in sccl.h.
enum class ReduceOp : uint8_t { kSum, kProd, kMax, kMin, kAvg, kPreMulSum, kAnd, kOr, kXor };

inline constexpr auto kReduceOpNames = std::to_array<std::string_view>(
    {"sum", "prod", "max", "min", "avg", "premulsum", "and", "or", "xor"});

constexpr std::string_view NameOf(ReduceOp op) {
  const auto index = static_cast<size_t>(op);
  return index < kReduceOpNames.size() ? kReduceOpNames[index] : "unknown";
}

constexpr bool HasOperator(DataType type, ReduceOp op) {
  if (op >= ReduceOp::kAnd) return InfoOf(type).kind != TypeKind::kFloat;
  return op <= ReduceOp::kMin || type != DataType::kBool;
}

// Whether a reduction of `type` may return the wider `output`. It then accumulates in float32.
constexpr bool CanWiden(DataType type, DataType output) {
  const TypeInfo& from = InfoOf(type);
  const TypeInfo& to = InfoOf(output);
  const bool narrow = from.kind == TypeKind::kFloat || (from.size == 1 && type != DataType::kBool);
  return narrow && to.kind == TypeKind::kFloat && from.size < to.size && to.size <= sizeof(float);
}

}  // namespace sccl
