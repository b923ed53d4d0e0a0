// A hash table from 64-bit keys to indices.
//
// A bucket is one cache line, and all its keys are compared with no branch. So most searches cost one miss of the
// cache and no misprediction. A key whose bucket is full goes to the next.
#pragma once

#include <sys/mman.h>

#include <memory>
#include <new>
#include <utility>

#include "vectors.h"

namespace jcrf {

class KeyTable {
 public:
  static constexpr int32_t kMissing = -1;

  explicit KeyTable(size_t expected) : num_buckets_(expected / kMeanLoad + 1), buckets_(allocate(num_buckets_)) {}

  // How many keys it holds.
  size_t size() const { return size_; }

  // Where the search for a key begins. A large table is mostly out of the cache, so this starts to fetch the place.
  uint32_t home_of(uint64_t key) const {
    // Keys are sums of multiples of small numbers. One multiplication would leave them in clusters, so there are two.
    constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;
    key *= kGolden;
    key = (key ^ key >> 32) * kGolden;
    const auto home = uint32_t((key >> 32) * num_buckets_ >> 32);
    __builtin_prefetch(&buckets_[home]);
    return home;
  }

  JCRF_INLINE int32_t find(uint64_t key, size_t home) const {
    for (const Bucket* bucket = &buckets_[home];; bucket = &buckets_[home = next(home)]) {
      uint32_t number = 0;
      for (size_t i = kKeysInBucket; i-- > 0;) {  // the free places come last, and must not hide the key 0
        const uint32_t candidate = bucket->numbers[i];
        number = bucket->keys[i] == key ? candidate : number;
      }
      if (__builtin_expect((number | (bucket->arrivals <= kKeysInBucket)) != 0, 1)) return int32_t(number) - 1;
    }
  }

  // Makes room for so many more keys. That may move every key's home.
  void reserve(size_t more) {
    if (size_ + more <= kMeanLoad * num_buckets_) return;
    KeyTable larger(4 * size_ + more);
    for (size_t b = 0; b < num_buckets_; ++b) {
      const Bucket& bucket = buckets_[b];
      for (size_t i = 0; i < kKeysInBucket && bucket.numbers[i]; ++i) {
        larger.place(bucket.keys[i], larger.home_of(bucket.keys[i]), bucket.numbers[i]);
      }
    }
    larger.size_ = size_;
    *this = std::move(larger);
  }

  // The key's index, which is size() if the key is new. There must be room.
  JCRF_INLINE int32_t insert(uint64_t key, size_t home) {
    if (const int32_t index = find(key, home); index != kMissing) return index;
    place(key, home, uint32_t(++size_));
    return int32_t(size_ - 1);
  }

 private:
  static constexpr size_t kKeysInBucket = 5;
  static constexpr size_t kMeanLoad = 3;

  struct alignas(64) Bucket {
    uint64_t keys[kKeysInBucket];
    uint32_t numbers[kKeysInBucket];  // an index plus 1, or 0 in a free place
    uint32_t arrivals;                // the keys that came here, with those that had to go on
  };

  struct Free {
    std::align_val_t alignment;
    void operator()(Bucket* buckets) const { ::operator delete(buckets, alignment); }
  };
  using Buckets = std::unique_ptr<Bucket[], Free>;

  // On small pages, most searches of a large table would miss the TLB too.
  static Buckets allocate(size_t count) {
    constexpr size_t kHugePage = 2 << 20;
    const size_t bytes = count * sizeof(Bucket);
    const std::align_val_t alignment{bytes < kHugePage ? alignof(Bucket) : kHugePage};
    Buckets buckets(static_cast<Bucket*>(::operator new(bytes, alignment)), Free{alignment});
#ifdef MADV_HUGEPAGE
    if (bytes >= kHugePage) madvise(buckets.get(), bytes, MADV_HUGEPAGE);
#endif
    std::uninitialized_value_construct_n(buckets.get(), count);
    return buckets;
  }

  size_t next(size_t bucket) const { return bucket + 1 < num_buckets_ ? bucket + 1 : 0; }

  void place(uint64_t key, size_t home, uint32_t number) {
    while (buckets_[home].arrivals++ >= kKeysInBucket) home = next(home);
    Bucket& bucket = buckets_[home];
    bucket.keys[bucket.arrivals - 1] = key;
    bucket.numbers[bucket.arrivals - 1] = number;
  }

  size_t num_buckets_;
  Buckets buckets_;
  size_t size_ = 0;
};

}  // namespace jcrf
