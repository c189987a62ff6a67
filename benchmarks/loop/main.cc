// One rank of a job that compare.py drives:
//
//   loop DIRECTORY BUFFER_BYTES CPU,CPU,... [OPTION...]
//
// The rank sleeps on the FIFO DIRECTORY/commands.RANK until it ends. It writes one line of numbers
// to DIRECTORY/replies when it is ready, and one for each command:
//
//   (ready)                 when the library's start-up began, and when it ended
//   OPERATION COUNT CALLS   seconds per call, hop before, hop after, wrong elements
//   copy BYTES CALLS        the same
//   cold 0 0                seconds for a first call, and for a repeated one
//   memory 0 0              peak resident bytes, less the buffers and those before start-up
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>
#include <vector>

#include "benchmarks/loop/backend.h"
#include "benchmarks/loop/process.h"
#include "benchmarks/loop/team.h"
#include "benchmarks/loop/timing.h"

namespace sccl::bench {
namespace {

struct Arguments {
  std::string directory;
  size_t capacity = 0;
  std::vector<int> cpus;
  Variant variant;
  bool library_memory = false;
  bool refuse_peer_reads = false;
};

Arguments Parse(const std::vector<std::string>& words) {
  if (words.size() < 3) Die("this program is started by benchmarks/compare.py");
  Arguments arguments;
  arguments.directory = words[0];
  arguments.capacity = std::stoull(words[1]);
  std::istringstream cpus(words[2]);
  for (std::string cpu; std::getline(cpus, cpu, ',');) arguments.cpus.push_back(std::stoi(cpu));
  for (size_t i = 3; i < words.size(); ++i) {
    if (words[i] == "memalloc") {
      arguments.library_memory = true;
    } else if (words[i] == "no-peer-reads") {
      arguments.refuse_peer_reads = true;
    } else if (words[i] == "odd") {
      arguments.variant.misaligned = true;
    } else if (words[i] == "rewrite") {
      arguments.variant.rewrite = true;
    } else if (words[i] == "in-place") {
      arguments.variant.in_place = true;
    } else if (words[i] == "fp16") {
      arguments.variant.type = Type::kFloat16;
    } else if (words[i] == "bf16") {
      arguments.variant.type = Type::kBfloat16;
    } else {
      Die("unknown option " + words[i]);
    }
  }
  return arguments;
}

// Opening never waits, so that a rank whose driver has died ends too.
FILE* OpenFifo(const std::string& path, int access) {
  const int fifo = open(path.c_str(), access | O_NONBLOCK | O_CLOEXEC);
  if (fifo < 0 || fcntl(fifo, F_SETFL, access) != 0) Die("cannot open " + path);
  return fdopen(fifo, access == O_RDONLY ? "r" : "w");
}

// Resident from the start, so that no library pays for the first touch.
std::byte* NewBuffer(const Arguments& arguments) {
  void* memory = arguments.library_memory ? backend::Allocate(arguments.capacity)
                                          : std::malloc(arguments.capacity);
  if (memory == nullptr) Die("out of memory");
  return static_cast<std::byte*>(std::memset(memory, 0x3c, arguments.capacity));
}

void Serve(const Arguments& arguments) {
  if (arguments.refuse_peer_reads) RefusePeerReads();
  const size_t resident_before = ResidentBytes();
  const double began = Now();
  const backend::World world = backend::Start();
  const double ended = Now();

  Team team(arguments.directory + "/page", world, arguments.cpus);
  Timer timer(team, arguments.variant, NewBuffer(arguments), NewBuffer(arguments),
              arguments.capacity);
  FILE* commands =
      OpenFifo(arguments.directory + "/commands." + std::to_string(world.rank), O_RDONLY);
  FILE* replies = OpenFifo(arguments.directory + "/replies", O_WRONLY);
  const auto reply = [&](const std::vector<double>& numbers) {
    team.Barrier();  // The driver must not wake while a rank is still measuring.
    for (const double number : numbers) std::fprintf(replies, "%.17g ", number);
    std::fputc('\n', replies);
    std::fflush(replies);
  };

  reply({began, ended});
  char word[32];
  size_t count;
  int calls;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the driver writes these.
  while (std::fscanf(commands, "%31s %zu %d", word, &count, &calls) == 3) {
    const std::string command = word;
    if (command == "memory") {
      reply({static_cast<double>(PeakResidentBytes()) -
             static_cast<double>(resident_before + 2 * arguments.capacity)});
    } else if (command == "cold") {
      const ColdCall cold = timer.TimeColdCall();
      reply({cold.first_seconds, cold.repeated_seconds});
    } else {
      const Batch batch =
          command == "copy" ? timer.TimeCopy(count, calls) : timer.Time(command, count, calls);
      reply({batch.seconds, batch.hop_before, batch.hop_after, static_cast<double>(batch.wrong)});
    }
  }
  backend::Stop();
}

}  // namespace
}  // namespace sccl::bench

int main(int argc, char** argv) { sccl::bench::Serve(sccl::bench::Parse({argv + 1, argv + argc})); }
