// NHR_V1: the members fill a grid row by row. Rings run down the columns, then along the rows.

#include <algorithm>
#include <cmath>

#include "sccl/alg/algorithms/built_in.h"

namespace sccl {
namespace {

struct Grid {
  // Takes exact factors if they are close to a square.
  explicit Grid(int size) {
    constexpr int kMostOblong = 4;
    const int root = static_cast<int>(std::sqrt(size));
    int factor = root;
    while (size % factor != 0) --factor;
    width = size / factor - factor <= kMostOblong ? size / factor : root;
    rows = size / width;
    extras = size % width;
  }

  int ColumnRounds() const { return extras > 0 ? rows : rows - 1; }

  int width;
  int rows;    // Complete ones.
  int extras;  // Members of a last, short row.
};

void Record(Group& group) {
  const Grid grid(group.size());
  const int width = grid.width;
  const int row = group.self() / width;
  const int column = group.self() % width;

  // A column's last member takes all the slices that remain.
  const auto height = [&](int of) { return of < grid.extras ? grid.rows + 1 : grid.rows; };
  RecordRing(
      group, 0, height(column), row, [&](int at) { return at * width + column; },
      [&](int at) {
        return Slices{at * width, at + 1 < height(column) ? width : group.size() - at * width};
      });

  // The members above a short row's gaps therefore fill them.
  for (int ring = row; ring <= (row + 1 < height(column) ? row : height(0) - 1); ++ring) {
    RecordRing(
        group, grid.ColumnRounds(), width, column,
        [&](int at) { return std::min(ring, height(at) - 1) * width + at; },
        [&](int at) { return Slices{ring * width + at, ring < height(at) ? 1 : 0}; });
  }
}

Shape ShapeOf(int size) {
  const Grid grid(size);
  const int rounds = grid.ColumnRounds() + grid.width - 1;
  return {.rounds = rounds,
          .slices_held = size,
          .messages = rounds + grid.extras,
          .volume = OthersShare(size) + 1.0 * grid.extras / size,
          .raw_volume = 1.0 / (grid.rows > 1 ? grid.rows : size),
          .senders = grid.rows > 1 ? 2 : 1,
          .children = grid.rows > 1 ? 2 : 1};
}

constexpr Pattern kPattern = {Record, ShapeOf};

}  // namespace

const Algorithm kNhrV1 = {.name = "NHR_V1",
                          .reduce_scatter = &kPattern,
                          .gather = &kGatherByDoubling,
                          .automatic = false};

}  // namespace sccl
