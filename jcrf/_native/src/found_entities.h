// The entities that a decoder has found, for Python. `tagging.pyi` describes the class.
#pragma once

#include <nanobind/stl/vector.h>

#include "entities.h"
#include "numpy_arrays.h"

namespace jcrf {

class FoundEntities {
 public:
  explicit FoundEntities(const Bounds& bounds) : bounds_(bounds), entities_(bounds.size() - 1) {}

  std::vector<Entity>& operator[](size_t sequence) { return entities_[sequence]; }

  nb::tuple spans() const {
    nb::list begins;
    nb::list ends;
    nb::list types;
    for (size_t sequence = 0; sequence < entities_.size(); ++sequence) {
      size_t covered = 0;
      for (const Entity& entity : entities_[sequence]) {
        if (entity.begin < covered) continue;
        covered = entity.end;
        begins.append(bounds_[sequence] + entity.begin);
        ends.append(bounds_[sequence] + entity.end);
        types.append(entity.type);
      }
    }
    return nb::make_tuple(begins, ends, types);
  }

  nb::list inner_spans() const {
    nb::list inner;
    for (size_t sequence = 0; sequence < entities_.size(); ++sequence) {
      size_t covered = 0;
      for (const Entity& entity : entities_[sequence]) {
        if (entity.begin < covered) inner.append(nb::make_tuple(sequence, entity.begin, entity.end, entity.type));
        covered = std::max(covered, entity.end);
      }
    }
    return inner;
  }

  nb::list in_texts(nb::type_object entity_class, const nb::list& types, const nb::list& texts,
                    const Input<int64_t, 2>& offsets) const {
    require(has_shape(offsets, {bounds_.back(), 2}) && texts.size() == entities_.size(), "the texts do not fit");
    return as_tuples(entity_class, types, [&](size_t sequence, std::vector<Characters>& places) {
      for (size_t token = bounds_[sequence]; token < bounds_[sequence + 1]; ++token) {
        places.push_back({offsets(token, 0), offsets(token, 1)});
      }
      return nb::cast<nb::str>(texts[sequence]);
    });
  }

  nb::list in_tokens(nb::type_object entity_class, const nb::list& types, const nb::list& tokens) const {
    require(tokens.size() == bounds_.back(), "the tokens do not fit");
    const nb::str space(" ");
    return as_tuples(entity_class, types, [&](size_t sequence, std::vector<Characters>& places) {
      const auto own = owned(PyList_GetSlice(tokens.ptr(), bounds_[sequence], bounds_[sequence + 1]));
      for (const nb::handle token : nb::borrow<nb::list>(own)) {
        const int64_t start = places.empty() ? 0 : places.back().end + 1;
        places.push_back({start, start + int64_t(nb::len(token))});
      }
      return nb::borrow<nb::str>(owned(PyUnicode_Join(space.ptr(), own.ptr())));
    });
  }

 private:
  struct Characters {
    int64_t start;
    int64_t end;
  };

  // `read(sequence, places)` gives a sequence's text, and appends the place of each of its tokens in that.
  template <class Read>
  nb::list as_tuples(nb::type_object entity_class, const nb::list& types, Read read) const {
    require(PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(entity_class.ptr()), &PyTuple_Type), "it is no tuple");
    nb::list all;
    std::vector<Characters> places;
    for (size_t sequence = 0; sequence < entities_.size(); ++sequence) {
      nb::list own;
      all.append(own);
      if (entities_[sequence].empty()) continue;
      places.clear();
      const nb::str text = read(sequence, places);
      for (const Entity& entity : entities_[sequence]) {
        const int64_t start = places.at(entity.begin).start;
        const int64_t end = places.at(entity.end - 1).end;
        const nb::tuple tokens = nb::make_tuple(entity.begin, entity.end);
        const nb::tuple fields = nb::make_tuple(owned(PyUnicode_Substring(text.ptr(), start, end)), types[entity.type],
                                                start, end, tokens, entity.probability);
        own.append(named_tuple(entity_class, fields));
        PyObject_GC_UnTrack(tokens.ptr());
      }
    }
    return all;
  }

  // Its fields can be in no cycle, so the garbage collector need not look at it, which would take most of the time.
  static nb::object named_tuple(nb::type_object type, const nb::tuple& fields) {
    const nb::object tuple =
        owned(PyTuple_Type.tp_new(reinterpret_cast<PyTypeObject*>(type.ptr()), nb::make_tuple(fields).ptr(), nullptr));
    PyObject_GC_UnTrack(tuple.ptr());
    return tuple;
  }

  Bounds bounds_;
  std::vector<std::vector<Entity>> entities_;  // for each sequence, each before those inside it
};

}  // namespace jcrf
