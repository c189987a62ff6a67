// The arithmetic rules, written naively and with none of the library's code.
#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "sccl.h"

namespace sccl::test {

using Bytes = std::vector<std::byte>;

// Stands for a pre-multiplied sum, whose real number differs from one communicator to the next.
inline constexpr auto kPreMulSum = static_cast<scclRedOp_t>(5);

inline constexpr scclDataType_t kAllTypes[] = {
    scclInt8,    scclUint8,      scclInt16,      scclUint16,         scclInt32,         scclUint32,
    scclInt64,   scclUint64,     scclBool,       scclFloat16,        scclBfloat16,      scclFloat32,
    scclFloat64, scclFloat8e4m3, scclFloat8e5m2, scclFloat8e4m3fnuz, scclFloat8e5m2fnuz};

size_t BytesOf(scclDataType_t type);
bool IsFloat(scclDataType_t type);
std::vector<scclRedOp_t> OperatorsOf(scclDataType_t type);
// `type` itself, and those that a reduction with `op` may widen it to.
std::vector<scclDataType_t> OutputTypesOf(scclDataType_t type, scclRedOp_t op);

// Between a float type's bits and its value. Encode rounds to nearest even.
double Decode(scclDataType_t type, uint64_t bits);
uint64_t Encode(scclDataType_t type, double value);

// Ordinary values, extreme ones, and any bits at all.
Bytes RandomElements(scclDataType_t type, size_t count, std::mt19937_64& random);

// Reduces one input per rank. `factors` has one element per rank in a pre-multiplied sum.
Bytes Reduce(std::span<const Bytes> inputs, scclDataType_t type, scclDataType_t output_type,
             scclRedOp_t op, std::span<const std::byte> factors = {});

}  // namespace sccl::test
