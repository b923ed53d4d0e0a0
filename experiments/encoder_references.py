"""`encoders.apply` beside `transformers`: `python -m experiments.encoder_references [NAME ...]`.

With names, it prints the largest difference for each. With none, it stores what the tests compare against.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer, PreTrainedTokenizerFast

from jcrf import data, encoders
from tests.encoders import tiny

LONG_WORDS = 500
"""For an encoder with a long window: many times what ModernBERT's local layers see."""


def theirs(model, tokenizer, sentences):
    """[2, words, width]: the last layer at each word's first piece; and the mean of all layers and pieces."""
    spaced = [[f" {word}" for word in words] for words in sentences]  # as each word stands in running text
    batch = tokenizer(spaced, is_split_into_words=True, padding=True, return_tensors="pt")
    with torch.inference_mode():
        output = model(batch.input_ids, attention_mask=batch.attention_mask, output_hidden_states=True)
    states = torch.stack(output.hidden_states)
    spans = [(i, batch.word_to_tokens(i, word)) for i, words in enumerate(sentences) for word in range(len(words))]
    first = [output.last_hidden_state[i, span.start] for i, span in spans]
    mean = [states[:, i, span.start : span.end].mean((0, 1)) for i, span in spans]
    return np.stack([first, mean])


def ours(encoder, params, sentences):
    pieces = encoders.tokenize(encoder, sentences)
    first = encoders.apply(encoder, params, pieces)
    mean = encoders.apply(encoder, params, pieces, layers="all", pooling="mean")
    return np.stack([first, mean])[:, pieces.mask]


def published(name):
    return AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)


def compare(name):
    """Prints a row: padded in one batch, each alone, and where the window allows, one long sentence."""
    corpus = data.read("dataset:wnut17/emerging.dev.conll")
    sentences = corpus.sentences[:8]
    peer = published(name)
    encoder, params = encoders.load(name)
    expected = theirs(*peer, sentences)
    alone = np.hstack([ours(encoder, params, [each]) for each in sentences])
    differences = [ours(encoder, params, sentences) - expected, alone - expected]
    if encoder.window > 1024:
        long = [list(corpus.columns["word"][:LONG_WORDS])]
        differences.append(ours(encoder, params, long) - theirs(*peer, long))
    cells = [", ".join(f"{np.abs(way).max():.0e}" for way in each) for each in differences]
    print(f"| {name} | {' | '.join(cells)} |")


def of_tiny(folder, sentences):
    model, report = AutoModel.from_pretrained(folder, output_loading_info=True)
    assert all("pooler" in key for key in report["missing_keys"]) and not report["unexpected_keys"], report
    if (folder / "vocab.txt").exists():
        return theirs(model, AutoTokenizer.from_pretrained(folder), sentences)
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    tokenizer.pad_token = tokenizer.convert_ids_to_tokens(1)
    return theirs(model, tokenizer, sentences)


def store(root):
    found = {"smallest": theirs(*published(tiny.SMALLEST), tiny.SENTENCES)}
    for architecture in tiny.ARCHITECTURES:
        found[architecture] = of_tiny(tiny.write(root / architecture, architecture), tiny.SENTENCES)
    for name, settings in tiny.VOCABULARY_SETTINGS.items():
        found[f"vocabulary {name}"] = of_tiny(tiny.write_with_vocabulary(root / name, settings), tiny.SENTENCES)
    long = tiny.write(root / "long", "modernbert", size=tiny.LONG, **tiny.AS_SAVED_BY_VERSION_5)
    found["long"] = of_tiny(long, [tiny.LONG_SENTENCE])[0]
    np.savez_compressed(tiny.REFERENCES, **found)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        compare(name)
    if not sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            store(Path(folder))
