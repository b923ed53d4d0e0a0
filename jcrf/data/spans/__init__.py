"""Entities, from a file's offsets to labels.

`_mentions` reads them as files give them, and aligns them with the tokens. `_offsets` says what the offsets count.
`_layers` spells spans of tokens as layers of BIO labels, and reads them back.
"""
