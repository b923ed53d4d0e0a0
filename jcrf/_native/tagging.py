"""The parts of the extension that read strings, look attributes up and decode. `tagging.pyi` describes them."""

from jcrf._native import extension

KeyTable = extension.KeyTable
Templates = extension.Templates
Text = extension.Text
sparse_scores = extension.sparse_scores
add_bias = extension.add_bias
gather_columns = extension.gather_columns
number_strings = extension.number_strings
split_fields = extension.split_fields
AttributeNames = extension.AttributeNames
Spelling = extension.Spelling
FoundEntities = extension.FoundEntities
Steps = extension.Steps
Moves = extension.Moves
Chains = extension.Chains
Layers = extension.Layers
Paths = extension.Paths
SemiChains = extension.SemiChains
