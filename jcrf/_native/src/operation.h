// What makes a C++ function a JAX operation, through XLA's foreign function interface.
#pragma once

#include <exception>
#include <stdexcept>
#include <vector>

#include "pool.h"
#include "vectors.h"
#include "xla/ffi/api/ffi.h"

namespace jcrf {

namespace ffi = xla::ffi;

// An operand or a result, in row-major order. An array with no elements stands for None, and has no data.
template <class Element>
struct Array {
  Element* data;
  size_t size;
  ffi::Span<const int64_t> shape;

  Element& operator[](size_t i) const { return data[i]; }
  size_t dimension(size_t axis) const { return size_t(shape[axis]); }
  explicit operator bool() const { return size != 0; }
};

// Hands out a call's operands and results, in the order in which Python lists them.
class Call {
 public:
  // The start of every handler's signature, which is that of the constructor.
  static auto binding() { return ffi::Ffi::Bind().RemainingArgs().RemainingRets().Ctx<ffi::ThreadPool>(); }

  Call(ffi::RemainingArgs operands, ffi::RemainingRets results, ffi::ThreadPool threads)
      : pool(threads), operands_(operands), results_(results) {}

  template <class Element>
  Array<const Element> operand() {
    return view<const Element>(operands_.get<ffi::AnyBuffer>(next_operand_++).value());
  }

  template <class Element>
  Array<Element> result() {
    return view<Element>(*results_.get<ffi::AnyBuffer>(next_result_++).value());
  }

  // Calls body(Real{}), where Real is the type of the first operand, and turns an exception into an error for JAX.
  template <class Body>
  ffi::Error run(Body body) {
    try {
      if (operands_.get<ffi::AnyBuffer>(0).value().element_type() == ffi::DataType::F64) {
        body(double{});
      } else {
        body(float{});
      }
      return ffi::Error::Success();
    } catch (const std::bad_alloc&) {
      return ffi::Error(ffi::ErrorCode::kResourceExhausted, "jcrf's kernel is out of memory");
    } catch (const std::exception& error) {
      return ffi::Error::Internal(error.what());
    }
  }

  Pool pool;

 private:
  template <class Element>
  static Array<Element> view(const ffi::AnyBuffer& buffer) {
    const size_t size = buffer.element_count();
    if (buffer.size_bytes() != size * sizeof(Element)) throw std::invalid_argument("an array has the wrong type");
    return {size ? static_cast<Element*>(buffer.untyped_data()) : nullptr, size, buffer.dimensions()};
  }

  ffi::RemainingArgs operands_;
  ffi::RemainingRets results_;
  size_t next_operand_ = 0;
  size_t next_result_ = 0;
};

}  // namespace jcrf
