#include "server/core/grants.h"

#include <optional>
#include <string>

#include "gtest/gtest.h"

namespace spectrad {
namespace {

TEST(GrantsTest, ForgetsTheOldestUnlessASessionHoldsIt) {
  Grants grants;
  grants.Offer("socket");
  const std::string used = grants.Add({}).client_secret(), unused = grants.Add({}).client_secret();
  const auto add_many = [&] {
    for (int i = 0; i < 16384; ++i) grants.Add({});
  };
  std::optional<Grant> held = grants.Find(used);
  add_many();
  EXPECT_TRUE(grants.Find(used));
  EXPECT_FALSE(grants.Find(unused));
  held.reset();
  add_many();
  EXPECT_FALSE(grants.Find(used));
}

}  // namespace
}  // namespace spectrad
