"""The one place that gives each column its role: input, label, sequence, document, weight, or skipped.

| Module | Holds |
|---|---|
| `_roles` | `Roles`, the result |
| `_decide` | the order of the decisions: the settings, then the format's convention, then the usual names |
| `_pool` | the columns that have no role yet |
| `_labels`, `_inputs`, `_rows` | the rules for labels and weights, for inputs, and for a table of tokens or examples |
| `_shapes`, `_sequences` | what the cells show: tags or spans; runs, counters and offsets |
| `_checks` | the refusal of roles that are in doubt |
| `_settings` | the settings that name no column, or have no effect |
| `_precedent` | the roles of a run's later files, which must agree with the first |
"""
