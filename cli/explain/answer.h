// What `sccl explain` finds, and its two renderings.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/explain/question.h"
#include "sccl/alg/selector.h"

namespace sccl::explain {

class Answer {
 public:
  struct Row {
    Candidate candidate;
    bool automatic;                   // Whether it could be chosen unasked.
    std::optional<double> simulated;  // Empty if the call is too large to simulate.
  };

  struct Refusal {
    std::string name;
    std::string expected;
  };

  // `question` must outlive the answer.
  explicit Answer(const Question& question);
  Answer(const Answer&) = delete;

  const Question& question() const { return question_; }
  const Candidate& choice() const { return choice_; }
  std::string_view reason() const { return reason_; }
  // Cheapest first.
  const std::vector<Row>& rows() const { return rows_; }
  const std::vector<Refusal>& refusals() const { return refusals_; }

  Widths widths() const { return selector_.chooser().WidthsOf(question_.call()); }
  Itinerary ItineraryOf(const Candidate& candidate, int rank) const;

 private:
  void AddRow(const Candidate& candidate, bool automatic);
  void Consider(const AlgorithmWish& wish, bool automatic);
  std::optional<double> SimulatedSeconds(const Candidate& candidate) const;

  const Question& question_;
  Selector selector_;
  Candidate choice_;
  std::string_view reason_;
  std::vector<Row> rows_;
  std::vector<Refusal> refusals_;
};

// Such as "AllReduce of 1 MiB of float32 on 32 ranks, 4 hosts".
std::string Headline(const Question& question);
std::string SecondsText(double seconds);
std::string_view StageName(Stage stage);

std::string AnswerText(const Answer& answer);

// The simulated messages of the choice, against time. Fails if there are too many ranks to draw.
absl::StatusOr<std::string> AnswerSvg(const Answer& answer);

}  // namespace sccl::explain
