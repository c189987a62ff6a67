// What `sccl doctor` prints for people.
#pragma once

#include <span>
#include <string>

#include "cli/doctor/checkup.h"
#include "sccl/bootstrap/consultation.h"

namespace sccl::cli {

std::string ConsultationText(const Consultation& found);
std::string ChecksText(std::span<const Check> checks);

}  // namespace sccl::cli
