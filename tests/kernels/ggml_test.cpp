/// The parts of the back end for ggml that need no ggml.
#include <barrier>
#include <span>

#include "../../examples/ggml/engine.hpp"
#include "products.hpp"

// Plain threads stand in for OpenMP's, whose meetings TSan cannot see.
namespace {
thread_local int thread_number = 0;
int team_size = 1;
std::barrier<>* team_barrier = nullptr;
}  // namespace

extern "C" {
int omp_get_thread_num() { return thread_number; }
int omp_get_num_threads() { return team_size; }
void GOMP_barrier() { team_barrier->arrive_and_wait(); }
/// It grants at most three threads, as OpenMP may grant fewer than were asked for.
void GOMP_parallel(void (*body)(void*), void* context, unsigned threads, unsigned) {
  team_size = std::min(static_cast<int>(threads), 3);
  std::barrier<> barrier(team_size);
  team_barrier = &barrier;
  std::vector<std::jthread> team(team_size);
  for (int index = 0; index < team_size; ++index) {
    team[index] = std::jthread([=] {
      thread_number = index;
      body(context);
    });
  }
}
}

namespace mxkit::test {
namespace {

using namespace mxkit::ggml;

constexpr Scaling scalings[] = {Scaling::mx, Scaling::nvfp4};

/// Random blocks with scales near 1, and the same packed, in memory of exactly the size asked for.
struct Weights {
  WeightsShape shape;
  Bytes blocks;
  Bytes memory;
  PackedWeights packed;

  explicit Weights(const WeightsShape& given)
      : shape(given),
        blocks(shape.gguf_bytes()),
        memory(PackedWeights::memory_bytes(shape), poison),
        packed(shape, memory.data()) {
    std::mt19937 random(shape.n);
    for (size_t at = 0; at < blocks.size(); ++at) {
      const unsigned one = shape.scaling == Scaling::mx ? 127 : 0x38;
      blocks[at] = static_cast<uint8_t>(is_scale(at) ? one - 4 + (random() % 9) : random());
    }
    packed.write(0, blocks.data(), blocks.size());
  }

  [[nodiscard]] bool is_scale(size_t at) const {
    return shape.scaling == Scaling::mx ? at % 17 == 0 : at % 36 < 4;
  }

  [[nodiscard]] Bytes read(size_t offset, size_t size) const {
    Bytes bytes(size);
    packed.read(offset, bytes.data(), size);
    return bytes;
  }

  [[nodiscard]] WeightStack stack(size_t first_axis) const {
    WeightStack all{{}, first_axis};
    for (size_t index = 0; index < shape.matrices; ++index)
      all.matrices.push_back(packed.matrix(index));
    return all;
  }

  /// Straight from GGUF's definition of a block.
  [[nodiscard]] float value(size_t matrix, size_t row, size_t k) const {
    const uint8_t* const line = &blocks[((matrix * shape.n) + row) * shape.row_bytes()];
    const bool is_mx = shape.scaling == Scaling::mx;
    const uint8_t* const block = line + (is_mx ? k / 32 * 17 : k / 64 * 36);
    const size_t half = is_mx ? 16 : 8;
    const size_t run = is_mx ? 0 : k % 64 / 16;
    const unsigned byte = block[(is_mx ? 1 : 4) + (run * half) + (k % half)];
    const float scale =
        is_mx ? std::ldexp(1.0F, block[0] - 127) : detail::decode(Format::e4m3, block[run]);
    return scale * detail::decode(Format::e2m1, k / half % 2 == 0 ? byte & 15 : byte >> 4);
  }

  [[nodiscard]] std::vector<float> times(size_t matrix, const float* row_of_a) const {
    std::vector<float> d(shape.n);
    for (size_t row = 0; row < shape.n; ++row) {
      for (size_t k = 0; k < shape.k; ++k) d[row] += value(matrix, row, k) * row_of_a[k];
    }
    return d;
  }
};

/// Rows and matrices have gaps of NaN between them. Each block of 32 has a 127 and small whole
/// numbers. Quantising them is then exact, and so is every sum under scales near 1.
struct Input {
  std::vector<float> values;
  Strided<float> array;

  explicit Input(const std::array<size_t, 4>& sizes) : array{nullptr, sizes, {sizeof(float)}} {
    for (size_t axis = 1; axis < 4; ++axis)
      array.strides[axis] = (array.strides[axis - 1] * sizes[axis - 1]) + (axis * sizeof(float));
    values.assign(array.strides[3] * sizes[3] / sizeof(float), NAN);
    array.data = values.data();
    std::mt19937 random(sizes[1]);
    for (size_t row = 0; row < array.matrices() * sizes[1]; ++row) {
      float* const line = const_cast<float*>(array.at(row / sizes[1], row % sizes[1]));
      for (size_t k = 0; k < sizes[0]; ++k)
        line[k] = k % 32 == row % 32 ? 127 : static_cast<float>(random() % 41) - 20;
    }
  }
};

void expect_row(const float* found, const std::vector<float>& expected) {
  for (size_t column = 0; column < expected.size(); ++column)
    ASSERT_EQ(found[column], expected[column]) << "in column " << column;
}

TEST(Ggml, WeightsReadBackAsTheyWereWrittenInAnyPieces) {
  for (const Scaling scaling : scalings) {
    Weights weights({scaling, 128, 45, 3});
    Bytes& mirror = weights.blocks;
    std::mt19937 random(1);
    for (int edit = 0; edit < 12; ++edit) {
      EXPECT_EQ(weights.read(0, mirror.size()), mirror);
      const size_t offset = random() % mirror.size();
      const size_t size = random() % (mirror.size() - offset);
      const auto first = mirror.begin() + static_cast<std::ptrdiff_t>(offset);
      if (edit % 3 == 0) {
        std::fill_n(first, size, 0x12);
        weights.packed.fill(offset, 0x12, size);
      } else {
        std::generate_n(first, size, std::ref(random));
        weights.packed.write(offset, &*first, size);
      }
      EXPECT_TRUE(std::ranges::equal(weights.read(offset, size), std::span(first, size)));
    }
  }
}

TEST(Ggml, WholePanelsTakeNoMoreMemoryThanTheirBlocksAndAByteEach) {
  const WeightsShape shape{Scaling::nvfp4, 576, 1536, 4};
  EXPECT_EQ(PackedWeights::memory_bytes(shape), shape.gguf_bytes() + (4 * 1536 / 32));
}

TEST(Ggml, OnlyAScaleThatGgmlReadsOtherwiseIsDisputed) {
  for (const Scaling scaling : scalings) {
    const Weights weights({scaling, 64, 33, 2});
    const uint8_t highest = scaling == Scaling::mx ? 0xFE : 0x7E;
    for (size_t at = weights.blocks.size() - 72; at < weights.blocks.size(); ++at) {
      for (const unsigned byte : {0xFFU, highest + 1U, 0U + highest}) {
        weights.packed.fill(at, byte, 1);
        EXPECT_EQ(weights.packed.has_disputed_scales(), weights.is_scale(at) && byte > highest);
      }
    }
  }
}

TEST(Ggml, OnlyRowsFromAPanelsStartAreReadInPlace) {
  const Weights weights({Scaling::mx, 64, 70, 2});
  const size_t row = weights.shape.row_bytes();
  for (const size_t first : {0, 32, 70, 70 + 32}) {
    const PackedView view = weights.packed.rows_at(first * row, 38).value_or(PackedView{});
    Bytes blocks(38 * row);
    ASSERT_EQ(unpack_gguf(view, blocks.data()), Status::ok);
    EXPECT_EQ(blocks, weights.read(first * row, blocks.size()));
  }
  EXPECT_FALSE(weights.packed.rows_at(17, 1));
  EXPECT_FALSE(weights.packed.rows_at(96 * row, 1));
  EXPECT_FALSE(weights.packed.rows_at(32 * row, 39));
}

TEST(Ggml, BatchesShareTheirWeightsAlongBothAxes) {
  Engine engine;
  for (const Scaling scaling : scalings) {
    const Weights weights({scaling, 64, 37, 4});
    const Input a({64, scaling == Scaling::mx ? 1U : 3U, 4, 6});
    const size_t rows = a.array.sizes[1];
    for (const int threads : {1, 4}) {
      std::vector<float> d(24 * rows * 37, NAN);
      engine.set_threads(threads);
      ASSERT_STREQ(engine.take_activations(a.array).error, nullptr);
      ASSERT_STREQ(engine.multiply(weights.stack(2), d.data()).error, nullptr);
      for (size_t row = 0; row < 24 * rows; ++row) {
        const size_t matrix = row / rows;
        expect_row(&d[row * 37], weights.times((matrix / 12 * 2) + (matrix % 4 / 2),
                                               a.array.at(matrix, row % rows)));
      }
    }
  }
}

TEST(Ggml, ThreadsShareTheWorkOnManyRows) {
  const Weights weights({Scaling::mx, 128, 3, 1});
  const Input a({128, 131, 1, 1});
  std::vector<float> d(size_t{131} * 3, NAN);
  Engine engine;
  engine.set_threads(4);
  ASSERT_STREQ(engine.take_activations(a.array).error, nullptr);
  ASSERT_STREQ(engine.multiply(weights.stack(1), d.data()).error, nullptr);
  for (size_t row = 0; row < 131; ++row)
    expect_row(&d[row * 3], weights.times(0, a.array.at(0, row)));
}

TEST(Ggml, EachTokenMeetsItsOwnExperts) {
  // Five tokens have two experts each, and a third number that is not read. Expert 1 gets none.
  std::int32_t routes[] = {3, 0, -1, 2, 3, -1, 0, 2, -1, 3, 3, -1, 0, 3, -1};
  const Strided<std::int32_t> ids{routes, {2, 5, 1, 1}, {4, 12}};
  Engine engine;
  for (const Scaling scaling : scalings) {
    const Weights experts({scaling, 64, 35, 4});
    for (const size_t rows_a_token : {1, 2}) {
      const Input a({64, rows_a_token, 5, 1});
      std::vector<float> d(size_t{10} * 35, NAN);
      engine.set_threads(rows_a_token == 1 ? 4 : 1);
      ASSERT_STREQ(engine.take_activations(a.array).error, nullptr);
      ASSERT_STREQ(engine.multiply_by_id(experts.stack(4), ids, d.data()).error, nullptr);
      for (size_t pair = 0; pair < 10; ++pair) {
        expect_row(&d[pair * 35], experts.times(*ids.at(0, pair / 2, pair % 2),
                                                a.array.at(pair / 2, pair % rows_a_token)));
      }
    }
  }
}

TEST(Ggml, EachListLooksUpRowsOfItsOwnMatrix) {
  std::vector<std::int32_t> numbers(size_t{2} * 4 * 260);
  std::ranges::generate(numbers, [random = std::mt19937(2)]() mutable { return random() % 40; });
  Engine engine;
  engine.set_threads(2);
  for (const Scaling scaling : scalings) {
    const size_t count = scaling == Scaling::mx ? 260 : 3;
    const Strided<std::int32_t> ids{numbers.data(), {count, 2, 2, 1}, {8, count * 8, count * 16}};
    const Weights weights({scaling, 64, 40, 4});
    std::vector<float> found(4 * count * 64, NAN);
    ASSERT_STREQ(engine.look_up(weights.stack(2), ids, found.data()).error, nullptr);
    for (size_t at = 0; at < found.size(); ++at)
      ASSERT_EQ(found[at], weights.value(at / 64 / count, numbers[at / 64 * 2], at % 64));
  }
}

TEST(Ggml, AnIdThatTheWeightsLackIsAnErrorAndNothingIsWritten) {
  const Weights weights({Scaling::mx, 32, 2, 2});
  Engine engine;
  ASSERT_STREQ(engine.take_activations(Input({32, 1, 1, 1}).array).error, nullptr);
  for (const std::int32_t id : {-1, 2}) {
    const std::int32_t numbers[] = {1, id};
    const Strided<std::int32_t> ids{numbers, {2, 1, 1, 1}, {4, 8, 8, 8}};
    std::vector<float> d(64, 7);
    EXPECT_NE(engine.multiply_by_id(weights.stack(2), ids, d.data()).error, nullptr);
    EXPECT_NE(engine.look_up(weights.stack(2), ids, d.data()).error, nullptr);
    EXPECT_EQ(d, std::vector<float>(64, 7));
  }
}

}  // namespace
}  // namespace mxkit::test
