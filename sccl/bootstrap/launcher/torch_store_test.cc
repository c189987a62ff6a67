#include <sys/socket.h>

#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "sccl/bootstrap/launcher/testing.h"
#include "sccl/os/fd.h"

namespace sccl {
namespace {

using ::testing::HasSubstr;

// TCPStore's server, with a thread for each client.
class Store {
 public:
  Store() {
    const Address any_port = *Address::Parse("127.0.0.1");
    sockaddr_in bound{};
    socklen_t length = sizeof(bound);
    EXPECT_EQ(bind(listener_.get(), any_port.get(), any_port.length()), 0);
    getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&bound), &length);
    address = any_port.WithPort(ntohs(bound.sin_port));
  }

  ~Store() {
    shutdown(listener_.get(), SHUT_RDWR);
    const std::lock_guard lock(mutex_);
    closing_ = true;
    changed_.notify_all();
  }

  void Start() {
    listen(listener_.get(), 64);
    acceptor_ = std::jthread([this] {
      std::list<std::jthread> clients;
      for (int fd; (fd = accept(listener_.get(), nullptr, nullptr)) >= 0;) {
        clients.emplace_back([this, fd] { Serve(Fd(fd)); });
      }
    });
  }

  Address address;

 private:
  void Serve(const Fd& client) {
    const auto read = [&]<class T>(T value) {
      recv(client.get(), &value, sizeof(value), MSG_WAITALL);
      return value;
    };
    const auto read_text = [&] {
      std::string text(read(uint64_t{0}), '\0');
      if (!text.empty()) recv(client.get(), text.data(), text.size(), MSG_WAITALL);
      return text;
    };
    const auto write = [&](auto value) { send(client.get(), &value, sizeof(value), MSG_NOSIGNAL); };
    if (read(uint8_t{255}) != 0 || read(uint32_t{0}) != 0x3C85F7CE) return;
    for (uint8_t query; (query = read(uint8_t{255})) != 255;) {
      if (query == 5 || query == 6) {
        ASSERT_EQ(read(uint64_t{0}), 1);
      }
      const std::string key = read_text();
      std::unique_lock lock(mutex_);
      if (query == 1) {
        values_[key] = read_text();
      } else if (query == 3) {
        write(uint64_t{values_.at(key).size()});
        send(client.get(), values_[key].data(), values_[key].size(), MSG_NOSIGNAL);
      } else if (query == 4) {
        const int64_t sum = read(int64_t{0}) + std::stoll("0" + values_[key]);
        values_[key] = std::to_string(sum);
        write(sum);
      } else if (query == 5) {
        write(!values_.contains(key));
      } else {
        ASSERT_EQ(query, 6);
        changed_.wait(lock, [&] { return closing_ || values_.contains(key); });
        write(uint8_t{0});
      }
      if (query == 1) changed_.notify_all();
    }
  }

  Fd listener_{socket(AF_INET, SOCK_STREAM, 0)};
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> values_;
  bool closing_ = false;
  std::jthread acceptor_;
};

class TorchStore : public ::testing::Test {
 protected:
  // Each rank has a host of its own, whose agent has counted its own number of restarts.
  std::unique_ptr<Noticeboard> Open(int rank, int size, const char* agent_store = "True") const {
    const ScopedEnvironment environment(
        {absl::StrCat("RANK=", rank), absl::StrCat("WORLD_SIZE=", size), "LOCAL_WORLD_SIZE=1",
         "MASTER_ADDR=127.0.0.1", absl::StrCat("MASTER_PORT=", store_.address.port()),
         absl::StrCat("TORCHELASTIC_RESTART_COUNT=", rank),
         absl::StrCat("TORCHELASTIC_USE_AGENT_STORE=", agent_store)});
    return OpenFromEnvironment().value();
  }

  // Rank 0 comes last, so that the others have every chance to find something stale.
  void ExpectJobShares(int size, const std::string& text) const {
    std::vector<std::unique_ptr<Noticeboard>> boards;
    for (int rank = 0; rank < size; ++rank) boards.push_back(Open(rank, size));
    std::list<std::jthread> ranks;
    for (int rank = 0; rank < size; ++rank) {
      ranks.emplace_back([&, rank] {
        if (rank == 0) usleep(20000);
        for (const std::string& each : {text, text + " again"}) {
          EXPECT_EQ(boards[rank]->Share(rank == 0 ? LongText(each) : "", Patient()),
                    absl::StatusOr<std::string>(LongText(each)));
        }
      });
    }
  }

  Store store_;
};

TEST_F(TorchStore, ProgramsOfAnySizeFollowEachOther) {
  store_.Start();
  for (const int size : {3, 3, 1, 6, 2}) ExpectJobShares(size, absl::StrCat(absl::Now()));
}

TEST_F(TorchStore, AttemptsThatBrokeOffLeaveNoTrace) {
  store_.Start();
  for (const int rank : {1, 0, 2}) {
    const absl::Status status = Open(rank, 3)->Share("stale", Impatient()).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kDeadlineExceeded);
    EXPECT_THAT(status.message(), HasSubstr("torchrun's store"));
    ExpectJobShares(3, absl::StrCat("after rank ", rank));
  }
}

TEST_F(TorchStore, RankZeroNamesTheRankThatIsMissing) {
  store_.Start();
  const auto first = Open(0, 3);
  const auto second = Open(1, 3);
  const auto interruption = GiveUpAfter(absl::Seconds(1));
  const std::jthread other([&] { EXPECT_FALSE(second->Share("", interruption).ok()); });
  EXPECT_THAT(first->Share("text", interruption).status().message(), HasSubstr("for rank 2"));
}

TEST_F(TorchStore, TheLandmarkIsTheAddressThatAnswers) {
  const auto board = Open(0, 2);
  EXPECT_EQ(board->landmark(), std::nullopt);
  EXPECT_THAT(board->Share("", Patient()).status().message(),
              HasSubstr(store_.address.Text() + ": Connection refused"));
  store_.Start();
  EXPECT_EQ(board->landmark(), store_.address);
}

TEST_F(TorchStore, OnlyTheAgentsStoreIsUsed) { EXPECT_EQ(Open(0, 2, "False"), nullptr); }

}  // namespace
}  // namespace sccl
