#include "sccl/probe/draft.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sccl/probe/formats.h"
#include "sccl/probe/writer.h"

namespace sccl::probe {
namespace {

std::string DataFolder(const Place& place) { return place.Folder() + "/dump_tensor_data"; }

std::vector<TensorRecord>& BuffersOf(Entry& entry, Side side) {
  return side == kInput ? entry.inputs : entry.outputs;
}

void List(Files& files, const Place& place, const Entry& entry, const SummaryMode& mode) {
  const auto head = [&place] {
    return DumpHead(*place.session, place.step, place.rank, DataFolder(place));
  };
  files.Append(place.Folder() + "/dump.json", {head, ",", kDumpTail}, DumpLine(entry, mode));
}

// Returns the file's name, or nothing if it could not be written.
std::string Save(Files& files, const Draft& draft, Side side) {
  const auto& tensor = draft.place.session->config.tensor;
  const bool raw = tensor && tensor->file_format == TensorFormat::kBin;
  const Reading& reading = draft.readings[side];
  const std::string name =
      absl::StrCat(FileNameFor(draft.entry.name), side == kInput ? ".input.0" : ".output.0",
                   raw ? ".bin" : ".npy");
  const bool saved = files.Save(absl::StrCat(DataFolder(draft.place), "/", name),
                                raw ? "" : NpyHeader(reading.type, reading.count), *reading.copy);
  return saved ? name : "";
}

void Write(Files& files, Draft& draft) {
  for (const Side side : kSides) {
    const Reading& reading = draft.readings[side];
    if (!reading.taken || !draft.wants.figures[side]) continue;
    TensorRecord record = reading.Record(draft.wants.mode);
    if (reading.copy && draft.wants.mode.md5) record.md5 = Md5(*reading.copy);
    if (reading.copy && draft.wants.saves[side]) record.data_name = Save(files, draft, side);
    for (Region* region = draft.region.get(); region != nullptr; region = region->outer.get()) {
      if (region->wants.figures[side] && region->place.step == draft.place.step) {
        region->buffers[side].emplace_back(draft.entry.order, record);
      }
    }
    BuffersOf(draft.entry, side).push_back(std::move(record));
  }
  if (draft.listed) List(files, draft.place, draft.entry, draft.wants.mode);
}

}  // namespace

std::string Place::Folder() const { return absl::StrCat(root, "/step", step, "/rank", rank); }

void Wants::Add(const Wants& more) {
  for (const Side side : kSides) {
    figures[side] |= more.figures[side];
    saves[side] |= more.saves[side];
  }
  using M = SummaryMode;
  for (const auto figure : {&M::max, &M::min, &M::mean, &M::l2norm, &M::nan_count,
                            &M::negative_inf_count, &M::positive_inf_count, &M::md5}) {
    mode.*figure |= more.mode.*figure;
  }
}

TensorRecord Reading::Record(const SummaryMode& mode) const {
  TensorRecord record{.type = type,
                      .count = count,
                      .nans = summary.nans,
                      .positive_infinities = summary.positive_infinities,
                      .negative_infinities = summary.negative_infinities};
  if (summary.bad() != 0) record.first_bad = summary.first_bad;
  if (const uint64_t finite = count - summary.bad(); finite != 0) {
    if (mode.max) record.max = summary.max;
    if (mode.min) record.min = summary.min;
    if (mode.mean) record.mean = summary.sum / static_cast<double>(finite);
    if (mode.l2norm) record.norm = std::sqrt(summary.squares);
  }
  return record;
}

Region::~Region() {
  if (!wants.any()) return;
  for (const Side side : kSides) {
    std::ranges::sort(buffers[side], {}, [](const auto& buffer) { return buffer.first; });
    for (auto& [order, record] : buffers[side]) BuffersOf(entry, side).push_back(std::move(record));
  }
  Writer::Get().Post(0, [place = std::move(place), entry = std::move(entry),
                         mode = wants.mode](Files& files) { List(files, place, entry, mode); });
}

void Post(Draft draft) {
  size_t bytes = 0;
  for (const Side side : kSides) {
    SharedBytes& copy = draft.readings[side].copy;
    if (!draft.wants.needs_copy(side)) copy = nullptr;
    if (copy) bytes += copy->size();
  }
  Writer::Get().Post(bytes,
                     [draft = std::move(draft)](Files& files) mutable { Write(files, draft); });
}

void PostRow(std::string path, std::string header, std::string row) {
  Writer::Get().Post(
      0, [path = std::move(path), header = std::move(header), row = std::move(row)](Files& files) {
        files.Append(path, {[&header] { return header; }}, row);
      });
}

}  // namespace sccl::probe
