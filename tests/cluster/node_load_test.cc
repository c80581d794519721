#include "cluster/node_load.h"

#include <gtest/gtest.h>

#include <list>

namespace headrace::cluster {
namespace {

TEST(NodeLoad, SpreadsReadsOverTheCopiesAndNoFurther) {
  const View view({{.id = "a"}, {.id = "b"}, {.id = "c"}});
  NodeLoad load;
  std::list<NodeLoad::Read> reads;
  const auto read = [&] {
    Members nodes{view.find("b"), view.find("a"), view.find("c")};
    reads.emplace_back(load, nodes, 2);
    return nodes[0]->id + nodes[1]->id + nodes[2]->id;
  };
  for (const char* order : {"bac", "abc", "bac", "abc"}) EXPECT_EQ(read(), order);
  reads.pop_back();
  EXPECT_EQ(read(), "abc");
}

}  // namespace
}  // namespace headrace::cluster
