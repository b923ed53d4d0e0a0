"""What jcrf's other packages may use, beside the public names."""

from jcrf.schemes._tags import (
    as_tags,
    conversions,
    foreign_labels,
    has_entities,
    in_order,
    joined,
    nearest_scheme,
    nearest_scheme_of,
    obeys,
    parse_label,
    scheme_obeyed,
    spread,
    steps_in,
    strict_spans,
    with_prefix,
)
