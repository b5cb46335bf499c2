#include "run/box_copy.h"

#include <algorithm>

namespace axn {
namespace {

constexpr int kMaxAxes = kMaxSpans + 1;

// A copy of a box. A block is small enough to stay in cache, so its axes can go in any order: one
// kernel call takes up to four of them, and a loop the rest.
class BoxCopy {
 public:
  // Between a region and its dense rows.
  BoxCopy(const Kernels& kernels, const Region& region, Rows dense, bool to_dense)
      : kernels_(kernels),
        size_(size_of(region.type)),
        to_dense_(to_dense),
        streams_(region.streams),
        ahead_(to_dense ? Ahead{region.ahead, 0} : Ahead{0, region.ahead}),
        from_(to_dense ? region.data : dense.data),
        to_(to_dense ? dense.data : region.data) {
    int64_t steps[kMaxAxes];
    for (int64_t axis = region.rank - 1, step = size_; axis >= 0; step *= region.extents[axis--]) {
      if (axis + 1 == region.row_rank) step = dense.pitch;
      steps[axis] = step;
    }
    for (int axis = 0; axis < region.rank; ++axis) {
      const int64_t strided = region.strides[axis] * size_, extent = region.extents[axis];
      const int64_t from = to_dense ? strided : steps[axis], to = to_dense ? steps[axis] : strided;
      const bool composes = rank_ > 0 && from_steps_[rank_ - 1] == from * extent &&
                            to_steps_[rank_ - 1] == to * extent;
      if (!composes) extents_[rank_++] = 1;
      extents_[rank_ - 1] *= extent;
      from_steps_[rank_ - 1] = from, to_steps_[rank_ - 1] = to;
    }
  }

  void run() {
    const int read = find(from_steps_, size_), written = find(to_steps_, size_);
    if (written >= 0 && read == written) return copy_segments(remove(read).n * size_);
    if (to_dense_ && written >= 0 && written == rank_ - 1 && from_steps_[written] == 0)
      return repeat();
    if (written >= 0 && read >= 0) return transpose(read, written);
    copy_segments(size_);
  }

  bool streamed() const { return streamed_; }

 private:
  // Elements that are adjacent on one side. On the other they have up to three steps.
  struct Stretch {
    int64_t inner_extent, inner_step, length = inner_extent;
    int64_t middle_extent = 1, middle_step = 0, outer_step = 0;

    // The most lines at a time if each needs an offset: whole squares, as the stack has room.
    static constexpr int64_t kMostListed = 112;
    bool is_even() const { return length == inner_extent && inner_step != 0; }
    int64_t piece() const { return is_even() ? length : kMostListed; }

    // Where the elements from `first` on are on that side, with `data` left null.
    Lines list(int64_t first, int64_t* offsets) const {
      const int64_t n = std::min(piece(), length - first);
      const int64_t listed = is_even() ? Lines::kListed : n;
      int64_t within = 0, middle = 0, outer = 0;
      if (first != 0) {
        within = first % inner_extent, middle = first / inner_extent % middle_extent;
        outer = first / inner_extent / middle_extent;
      }
      for (int64_t i = 0; i < listed; within = 0) {
        const int64_t end = is_even() ? listed : std::min(listed, i + inner_extent - within);
        const int64_t base = middle * middle_step + outer * outer_step;
        for (; i < end; ++i, ++within) offsets[i] = base + within * inner_step;
        if (++middle == middle_extent) middle = 0, ++outer;
      }
      return {nullptr, offsets, n, is_even() ? inner_step : 0};
    }
  };

  int find(const int64_t* steps, int64_t step) const {
    int axis = rank_ - 1;
    while (axis >= 0 && steps[axis] != step) --axis;
    return axis;
  }

  int longest_axis() const {
    return static_cast<int>(std::max_element(extents_, extents_ + rank_) - extents_);
  }

  Steps remove(int axis) {
    if (axis < 0) return {};
    const Steps line{extents_[axis], from_steps_[axis], to_steps_[axis]};
    for (--rank_; axis < rank_; ++axis) {
      extents_[axis] = extents_[axis + 1];
      from_steps_[axis] = from_steps_[axis + 1], to_steps_[axis] = to_steps_[axis + 1];
    }
    return line;
  }

  // Calls visit(from, to) for each place along the axes that are left.
  template <class Visit>
  void for_each(const Visit& visit) const {
    int64_t at[kMaxAxes] = {}, from = 0, to = 0;
    do {
      visit(from_ + from, to_ + to);
    } while (
        advance(at, extents_, rank_, std::pair{&from, from_steps_}, std::pair{&to, to_steps_}));
  }

  void copy_segments(int64_t bytes) {
    // An axis of a few segments goes outside, since its loop would cost more than they do.
    constexpr int64_t kFewSegments = 4;
    // A call costs as much as a dozen, so it takes the longest axis rather than fewer than these.
    constexpr int64_t kSegmentsPerCall = 32;
    Steps inner = remove(rank_ - 1);
    const bool too_few = rank_ > 1 && inner.n * extents_[rank_ - 1] < kSegmentsPerCall;
    Steps outer = remove(too_few ? longest_axis() : rank_ - 1);
    if (inner.n <= kFewSegments && outer.n > inner.n) std::swap(inner, outer);
    // Segments that lie whole kilobytes apart evict each other before the rest of their lines is
    // used. Taking only as many as L1 has ways gains up to 2.5 times.
    constexpr int64_t kCrowdingBytes = 1024, kWays = 8;
    const auto strided = [&](const Steps& axis) { return to_dense_ ? axis.from : axis.to; };
    const bool crowded = bytes < kCacheLine && strided(outer) == bytes && strided(inner) != 0 &&
                         strided(inner) % kCrowdingBytes == 0;
    const int64_t most = crowded ? kWays : inner.n;
    for_each([&](std::byte* from, std::byte* to) {
      for (int64_t k = 0; k < inner.n; k += most) {
        const Steps some{std::min(most, inner.n - k), inner.from, inner.to};
        kernels_.copy(from + k * inner.from, to + k * inner.to, outer, some, bytes, ahead_);
      }
    });
  }

  // It writes too much after each row, which only scratch allows. Going in order covers that up.
  void repeat() {
    // A third axis that only repeats is copied from its first place. A call for each few elements
    // would take up to five times as long as everything else.
    constexpr int64_t kShortBytes = 4 * kCacheLine;
    const Steps cols = remove(rank_ - 1), rows = remove(rank_ - 1);
    const int last = rank_ - 1;
    const bool copies = last >= 0 && from_steps_[last] == 0 && to_steps_[last] <= kShortBytes;
    rank_ -= int{copies};
    for_each([&](std::byte* from, std::byte* to) {
      kernels_.repeat({from, rows.from}, {to, rows.to}, rows.n, cols.n, size_);
    });
    if (!copies) return;
    std::copy_n(to_steps_, rank_++, from_steps_);
    from_ = to_, to_ += to_steps_[last], --extents_[last], ahead_ = {};
    copy_segments(to_steps_[last]);
  }

  // A short side takes in an axis that continues it, where the steps are `own`.
  void lengthen(Stretch& side, const int64_t* own, int64_t Steps::*other) {
    constexpr int64_t kLongSide = 16;
    if (side.length >= kLongSide) return;
    const Steps more = remove(find(own, side.length * size_));
    if (side.length == side.inner_extent) {
      side.middle_extent = more.n, side.middle_step = more.*other;
    } else {
      side.outer_step = more.*other;
    }
    side.length *= more.n;
  }

  void transpose(int read_axis, int written_axis) {
    const Steps read = remove(read_axis),
                written = remove(written_axis - (written_axis > read_axis));
    Stretch reading{read.n, read.to}, writing{written.n, written.from};
    lengthen(reading, from_steps_, &Steps::to), lengthen(writing, to_steps_, &Steps::from);
    // A third axis gains up to two times. Thin transpositions know none.
    if (writing.length >= 4) lengthen(reading, from_steps_, &Steps::to);
    if (reading.length >= 4) lengthen(writing, to_steps_, &Steps::from);
    if (std::min(reading.length, writing.length) >= 4) return transpose_stretches(reading, writing);
    for_each([&](std::byte* from, std::byte* to) { transpose_thin(from, to, reading, writing); });
  }

  void transpose_stretches(const Stretch& reading, const Stretch& writing) {
    int64_t sources[Stretch::kMostListed], targets[Stretch::kMostListed];
    for (int64_t next_j = 0; next_j < reading.length; next_j += reading.piece()) {
      const int64_t j = std::min(next_j, reading.length - 4);
      Lines out = reading.list(j, targets);
      out.in_scratch = to_dense_, out.ahead = ahead_.to;
      for (int64_t next_i = 0; next_i < writing.length; next_i += writing.piece()) {
        const int64_t i = std::min(next_i, writing.length - 4);
        Lines in = writing.list(i, sources);
        in.in_scratch = !to_dense_, in.ahead = ahead_.from;
        for_each([&](std::byte* from, std::byte* to) {
          in.data = from + j * size_, out.data = to + i * size_;
          streamed_ = kernels_.transpose(in, out, size_, streams_);
        });
      }
    }
  }

  // One side has 2 or 3 elements.
  void transpose_thin(std::byte* from, std::byte* to, const Stretch& reading,
                      const Stretch& writing) const {
    const bool thin_read = reading.length < writing.length;
    const Stretch &thin = thin_read ? reading : writing, &other = thin_read ? writing : reading;
    std::byte *const groups = thin_read ? from : to, *const rows = thin_read ? to : from;
    const bool packed = other.inner_step == thin.length * size_ && (size_ == 2 || size_ == 4);
    const int64_t n = other.inner_extent;
    for (int64_t i = 0; i * n < other.length; ++i) {
      const Rows grouped{groups + i * other.middle_step, other.inner_step};
      const Rows apart{rows + i * n * size_, thin.inner_step};
      if (packed)
        kernels_.interleave(grouped.data, apart, thin.length, n, size_, !thin_read, ahead_);
      if (packed) continue;
      const Steps ways{thin.length, thin_read ? size_ : apart.pitch,
                       thin_read ? apart.pitch : size_};
      const Steps along{n, thin_read ? grouped.pitch : size_, thin_read ? size_ : grouped.pitch};
      kernels_.copy((thin_read ? grouped : apart).data, (thin_read ? apart : grouped).data, ways,
                    along, size_, {});
    }
  }

  const Kernels& kernels_;
  const int64_t size_;
  const bool to_dense_, streams_;
  Ahead ahead_;
  std::byte *from_, *to_;
  bool streamed_ = false;
  int rank_ = 0;
  int64_t extents_[kMaxAxes], from_steps_[kMaxAxes], to_steps_[kMaxAxes];  // in bytes
};

}  // namespace

void copy_in(const Kernels& kernels, const Region& from, Rows to) {
  BoxCopy(kernels, from, to, /*to_dense=*/true).run();
}

bool copy_out(const Kernels& kernels, Rows from, const Region& to) {
  BoxCopy copy(kernels, to, from, /*to_dense=*/false);
  copy.run();
  return copy.streamed();
}

}  // namespace axn
