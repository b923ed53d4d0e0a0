// Lays out a data set's attributes for `sparse_product.h`. `_chain_loss/_sparse_inputs.py` describes the arrays.
#include "numpy_arrays.h"

namespace jcrf {

namespace {

using Output = nb::ndarray<uint32_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// An attribute's count of singles, where it has a row instead.
constexpr uint32_t kHasRow = UINT32_MAX;

// Appends the entries of some sequences. The first of `row_offsets` and of `single_offsets` say where to begin.
void lay_out_entries(const Input<int64_t>& places_of_sequences, const Input<int64_t>& entries_of_places,
                     const Input<int32_t>& attributes, const Input<uint32_t, 2>& homes, const Input<uint32_t>& columns,
                     uint32_t width, uint32_t first_weight, const Output& row_offsets, const Output& rows,
                     const Output& single_offsets, const Output& single_cells, const Output& single_weights) {
  const Bounds sequences = bounds_of(places_of_sequences);
  const Bounds places = bounds_of(entries_of_places);
  require(sequences.back() + 1 == places.size() && places.back() == attributes.size(), "the entries do not fit");
  require(row_offsets.size() == places.size() && single_offsets.size() == sequences.size(), "the offsets do not fit");
  require(homes.shape(1) == 2 && single_cells.size() == single_weights.size(), "the tables do not fit");
  const nb::gil_scoped_release unlocked;
  const size_t num_attributes = homes.shape(0);
  const size_t num_columns = columns.size();
  const size_t num_rows = rows.size();
  const size_t num_singles = single_cells.size();
  size_t row = row_offsets(0);
  size_t single = single_offsets(0);
  for (size_t sequence = 0; sequence + 1 < sequences.size(); ++sequence) {
    for (size_t place = sequences[sequence]; place < sequences[sequence + 1]; ++place) {
      const size_t first_cell = (place - sequences[sequence]) * width;
      for (size_t entry = places[place]; entry < places[place + 1]; ++entry) {
        const size_t attribute = size_t(attributes.data()[entry]);
        require(attribute < num_attributes, "an attribute is out of range");
        const size_t first = homes.data()[2 * attribute];
        const size_t count = homes.data()[2 * attribute + 1];
        if (count == kHasRow) {
          require(row < num_rows, "there are too many rows");
          rows.data()[row++] = uint32_t(first);
          continue;
        }
        require(first + count <= num_columns && single + count <= num_singles, "there are too many singles");
        for (size_t weight = first; weight < first + count; ++weight, ++single) {
          single_cells.data()[single] = uint32_t(first_cell + columns.data()[weight]);
          single_weights.data()[single] = uint32_t(first_weight + weight);
        }
      }
      row_offsets(place + 1) = uint32_t(row);
    }
    single_offsets(sequence + 1) = uint32_t(single);
  }
}

}  // namespace

void bind_sparse_inputs(nb::module_& module) {
  const auto in_place = [](const char* name) { return nb::arg(name).noconvert(); };
  module.attr("HAS_ROW") = kHasRow;
  module.def("lay_out_entries", &lay_out_entries, nb::arg("places_of_sequences"), nb::arg("entries_of_places"),
             nb::arg("attributes"), nb::arg("homes"), nb::arg("columns"), nb::arg("width"), nb::arg("first_weight"),
             in_place("row_offsets"), in_place("rows"), in_place("single_offsets"), in_place("single_cells"),
             in_place("single_weights"));
}

}  // namespace jcrf
