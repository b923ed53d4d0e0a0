"""The parts of the extension that look attributes up and decode. `tagging.pyi` describes them."""

from jcrf._native import extension

KeyTable = extension.KeyTable
Templates = extension.Templates
Text = extension.Text
read_feature_dicts = extension.read_feature_dicts
Spelling = extension.Spelling
Steps = extension.Steps
Chains = extension.Chains
Paths = extension.Paths
SemiChains = extension.SemiChains
