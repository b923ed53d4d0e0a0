"""An encoder's tokeniser, in the JSON of the `tokenizers` library, set up as `transformers` would set it up."""

import json
from pathlib import Path
from typing import NamedTuple

from jcrf._errors import InputError, notices
from jcrf.encoders._source import Json, Source

_NORMALIZER_KEYS = {  # in tokenizer_config.json: in tokenizer.json
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
_GENERIC_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")
"""The classes of `transformers` that take tokenizer.json as it is."""
_WORDPIECE_CLASSES = ("berttokenizer", "distilberttokenizer", "electratokenizer")
"""Those that vocab.txt describes in full, in lower case. The Japanese BERTs, for one, cut words differently."""
_SPECIAL_PIECES = {
    "unk_token": "[UNK]",
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "pad_token": "[PAD]",
    "mask_token": "[MASK]",
}


class Tokenizer(NamedTuple):
    json: str
    path: Path
    """The published file that it comes from."""
    is_as_published: bool
    """Whether that file alone settles it."""


def read_tokenizer(source: Source, config: Json, reading: int) -> Tokenizer:
    """From tokenizer.json, or else from vocab.txt. The first reading ignores tokenizer_config.json."""
    settings = source.read_json(source.fetch("tokenizer_config.json")) if reading > 1 else {}
    path = source.fetch("tokenizer.json")
    if path is None:
        return _from_vocabulary(source, config, settings)
    published = Tokenizer(path.read_text("utf-8", "replace"), path, is_as_published=True)
    if not settings or settings.get("tokenizer_class") in _GENERIC_CLASSES:
        return published
    described = source.read_json(path)
    normalizer = described.get("normalizer")
    if not isinstance(normalizer, dict) or normalizer.get("type") != "BertNormalizer":
        return published
    overridden = normalizer | _normalizer_settings(settings)
    if overridden == normalizer:
        return published
    return Tokenizer(json.dumps(described | {"normalizer": overridden}), path, is_as_published=False)


def _normalizer_settings(settings: Json) -> Json:
    return {ours: settings[theirs] for theirs, ours in _NORMALIZER_KEYS.items() if theirs in settings}


def _from_vocabulary(source: Source, config: Json, settings: Json) -> Tokenizer:
    """BERT's WordPiece tokeniser."""
    path = source.fetch("vocab.txt")
    if path is None:
        raise source.lacks("tokenizer.json or vocab.txt")
    name = settings.get("tokenizer_class") or config.get("tokenizer_class") or f"{config['model_type']}Tokenizer"
    if str(name).lower().removesuffix("fast") not in _WORDPIECE_CLASSES:
        raise InputError(f"{source.name}: has no tokenizer.json, and vocab.txt alone does not describe a {name}")
    try:
        lines = path.read_text("utf-8-sig").removesuffix("\n").split("\n")  # a piece may be a Unicode line separator
    except (OSError, ValueError) as error:
        raise InputError(f"{source.name}: its vocab.txt cannot be read: {error}") from None
    ids = {piece: i for i, piece in enumerate(lines)}
    if "do_lower_case" not in settings and "The" in ids:
        notices.warning(
            "%s: has a cased vocabulary, but is read in lower case, as by `transformers`; to keep the case, give its "
            'folder a tokenizer_config.json with {"do_lower_case": false}',
            source.name,
        )

    special = {key: _content(settings.get(key) or usual) for key, usual in _SPECIAL_PIECES.items()}
    for key in ("unk_token", "cls_token", "sep_token"):
        if special[key] not in ids:
            raise InputError(f"{source.name}: its vocab.txt lacks {special[key]}")
    added = [_added(piece, ids[piece], is_special=True) for piece in special.values() if piece in ids]
    added += [each for each in _later_pieces(source, settings) if each["content"] not in special.values()]
    normalizer = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": True}
    described = {
        "version": "1.0",
        "added_tokens": sorted(added, key=lambda each: each["id"]),
        "normalizer": {"type": "BertNormalizer"} | normalizer | _normalizer_settings(settings),
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "BertProcessing",
            "cls": [special["cls_token"], ids[special["cls_token"]]],
            "sep": [special["sep_token"], ids[special["sep_token"]]],
        },
        "model": {
            "type": "WordPiece",
            "vocab": ids,
            "unk_token": special["unk_token"],
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }
    return Tokenizer(json.dumps(described), path, is_as_published=False)


def _later_pieces(source: Source, settings: Json) -> list[Json]:
    """Those that were added to the vocabulary after pretraining."""
    try:
        if "added_tokens_decoder" in settings:
            listed = settings["added_tokens_decoder"].items()
            return [_added(each["content"], int(i), bool(each.get("special"))) for i, each in listed]
        listed = source.read_json(source.fetch("added_tokens.json")).items()
        return [_added(piece, int(i), is_special=False) for piece, i in listed]
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{source.name}: its list of added tokens cannot be read: {error!r}") from None


def _content(piece: str | Json) -> str:
    return str(piece.get("content") if isinstance(piece, dict) else piece)


def _added(piece: str, number: int, is_special: bool) -> Json:
    flags = {"single_word": False, "lstrip": False, "rstrip": False}
    return {"id": number, "content": piece, "special": is_special, "normalized": not is_special} | flags
