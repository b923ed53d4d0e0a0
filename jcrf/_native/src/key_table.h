// A hash table from 64-bit keys to indices, by linear probing.
#pragma once

#include <utility>
#include <vector>

#include "vectors.h"

namespace jcrf {

class KeyTable {
 public:
  static constexpr int32_t kMissing = -1;

  explicit KeyTable(size_t expected) : slots_(2 * expected + 2) {}

  // How many keys it holds.
  size_t size() const { return size_; }

  int32_t find(uint64_t key) const { return slots_[slot_of(key)].index; }

  // The key's index, which is size() if the key is new.
  int32_t insert(uint64_t key) {
    if (2 * size_ >= slots_.size()) grow();
    Slot& slot = slots_[slot_of(key)];
    if (slot.index == kMissing) slot = {key, int32_t(size_++)};
    return slot.index;
  }

  // A large table is mostly out of the cache, so it pays to ask for many keys' slots before reading any.
  void prefetch(uint64_t key) const { __builtin_prefetch(&slots_[home_of(key)]); }

 private:
  struct __attribute__((packed)) Slot {
    uint64_t key = 0;
    int32_t index = kMissing;
  };

  // Keys are sums of multiples of small numbers. One multiplication would leave them in clusters, so there are two.
  size_t home_of(uint64_t key) const {
    constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;
    key *= kGolden;
    key = (key ^ key >> 32) * kGolden;
    return (key >> 32) * slots_.size() >> 32;
  }

  // The slot that holds the key, or else the free one where it belongs.
  size_t slot_of(uint64_t key) const {
    size_t slot = home_of(key);
    while (slots_[slot].key != key && slots_[slot].index != kMissing) slot = slot + 1 < slots_.size() ? slot + 1 : 0;
    return slot;
  }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(4 * slots_.size()))) {
      if (slot.index != kMissing) slots_[slot_of(slot.key)] = slot;
    }
  }

  std::vector<Slot> slots_;
  size_t size_ = 0;
};

}  // namespace jcrf
