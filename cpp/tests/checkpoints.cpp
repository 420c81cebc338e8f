// Checkpoints hold the whole state, whatever type or language reads them.
#include <fstream>
#include <iomanip>

#include "support.hpp"

namespace lstd::test {
namespace {

template <class Restored, class Learner>
void check_resumes(Learner learner) {
  const Transitions rows = random_transitions(kFixed, 200, 3);
  learn_all(learner, {rows.begin(), rows.begin() + 100});
  const auto bytes = learner.checkpoint();
  auto restored = Restored::restore(bytes.data(), bytes.size());
  learn_all(learner, {rows.begin() + 100, rows.end()});
  learn_all(restored, {rows.begin() + 100, rows.end()});
  CHECK(restored.n_steps() == 200);
  CHECK(relative_error(restored.weights(), learner.weights()) < 1e-10);
}

template <class Learner>
void write_file(const char* name, Learner learner, const Transitions& rows) {
  learn_all(learner, rows);
  std::vector<char> bytes(learner.checkpoint_size());
  learner.write_checkpoint(bytes.data());
  std::ofstream file(name, std::ios::binary);
  CHECK(file.write(bytes.data(), static_cast<std::streamsize>(bytes.size())).good());
}

}  // namespace

TEST_CASE("a restored estimator goes on as if never saved") {
  check_resumes<Sized>(Fixed(usual()));
  check_resumes<Fixed>(Sized(kFixed, {0.9, 0.7, Method::uncorrected, 1, 0.98}));
  check_resumes<TD<>>(FixedTD(usual_td()));
  check_resumes<FixedTD>(TD<>(kFixed, {0.9, 0.7, 0.01, Rule::accumulating, true}));
}

TEST_CASE("a damaged or mismatched checkpoint is refused") {
  Fixed learner(usual());
  learn_all(learner, random_transitions(kFixed, 10));
  const auto refused = [](const std::vector<unsigned char>& bytes) {
    std::optional<Fixed> restored;
    return !Fixed::try_restore(bytes.data(), bytes.size(), restored).ok() && !restored;
  };
  const auto whole = learner.checkpoint();
  CHECK_FALSE(refused(whole));
  for (std::size_t at = 0; at < whole.size(); ++at) {
    auto changed = whole;
    changed[at] ^= 1U;
    CHECK(refused(changed));
    CHECK(refused({whole.data(), whole.data() + at}));
  }
  CHECK(refused(Sized(kFixed + 1, usual()).checkpoint()));
  CHECK(refused(FixedTD(usual_td()).checkpoint()));
}

TEST_CASE("files for read_checkpoints.py") {
  const Transitions rows = random_transitions(kFixed, 200, 3);
  write_file("lstd.ckpt", Fixed(usual()), {rows.begin(), rows.begin() + 100});
  write_file("td.ckpt", FixedTD(usual_td()), {rows.begin(), rows.begin() + 100});
  std::ofstream table("rows.txt");
  table << std::setprecision(17);
  for (const auto& [x, reward, next_x, extras] : rows) {
    table << x.transpose() << ' ' << next_x.transpose() << ' ' << reward << ' '
          << static_cast<int>(extras.end) << ' ' << extras.stream << '\n';
  }
  CHECK(table.good());
}

}  // namespace lstd::test
