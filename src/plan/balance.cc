#include "plan/balance.h"

#include <algorithm>

namespace headrace {
namespace {

// Slots that stay together.
struct Unit {
  uint64_t cost = 0;
  std::vector<uint32_t> rows;
};

bool is_heavier(const Unit& a, const Unit& b) {
  return a.cost != b.cost ? a.cost > b.cost : a.rows < b.rows;
}

// In each round the lightest group takes the heaviest unit.
std::vector<Unit> grouped(std::vector<Unit> units, size_t each) {
  std::ranges::sort(units, is_heavier);
  std::vector<Unit> groups(units.size() / each);
  for (auto unit = units.begin(); unit != units.end();) {
    std::ranges::sort(groups, [](const Unit& a, const Unit& b) { return is_heavier(b, a); });
    for (Unit& group : groups) {
      group.cost += unit->cost;
      group.rows.insert(group.rows.end(), unit->rows.begin(), unit->rows.end());
      ++unit;
    }
  }
  return groups;
}

Unit balanced(std::vector<Unit> units) {
  for (size_t factor = 2; units.size() > 1;) {
    if (units.size() % factor == 0) {
      units = grouped(std::move(units), factor);
    } else {
      ++factor;
    }
  }
  return std::move(units.front());
}

}  // namespace

uint64_t attention_cost(std::span<const Piece> row) {
  uint64_t cost = 0;
  for (const Piece& piece : row) cost += uint64_t{piece.length} * piece.length;
  return cost;
}

std::vector<uint64_t> row_costs(const PackedRows& rows, const Lengths& lengths) {
  constexpr uint64_t kMostCost = uint64_t{1} << 48U;  // So that a group's add up.
  const std::vector<Traits> traits = lengths.traits_of(rows.pieces());
  std::vector<uint64_t> costs(rows.size());
  for (size_t row = 0, piece = 0; row < rows.size(); ++row) {
    costs[row] = attention_cost(rows[row]);
    for (size_t i = 0; i < rows[row].size() && !traits.empty(); ++i)
      costs[row] = std::min(costs[row] + std::min(traits[piece++].cost, kMostCost), kMostCost);
  }
  return costs;
}

std::vector<uint32_t> balanced_order(std::span<const uint64_t> costs, uint32_t group) {
  std::vector<uint32_t> order;
  for (uint32_t first = 0; first < costs.size(); first += group) {
    std::vector<Unit> units(std::min<size_t>(group, costs.size() - first));
    for (uint32_t i = 0; i < units.size(); ++i) units[i] = {costs[first + i], {first + i}};
    std::ranges::copy(balanced(std::move(units)).rows, std::back_inserter(order));
  }
  return order;
}

}  // namespace headrace
