"""`transformers` with pytorch-crf. As a script, it fine-tunes on wikigold with each seed that it is given."""

import sys

import numpy as np
import torch
import torchcrf
from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup

from experiments.benchmarks.torch_device import DEVICE
from jcrf import data, metrics, schemes

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BATCH_SIZE, EPOCHS, ENCODER_RATE, CRF_RATE = 16, 3, 1e-4, 1e-2


def by_length(tokenizer, sentences, size):
    """Batches of indices, with as little padding as there can be."""
    order = np.argsort([len(ids) for ids in tokenizer(sentences, is_split_into_words=True).input_ids])
    return np.split(order, range(size, len(order), size))


class Peer(torch.nn.Module):
    def __init__(self, name, labels=("O",)):
        super().__init__()
        self.encoder, self.labels = AutoModel.from_pretrained(name, add_pooling_layer=False), list(labels)
        self.tokenizer = AutoTokenizer.from_pretrained(name, add_prefix_space=True)
        self.linear = torch.nn.Linear(self.encoder.config.hidden_size, len(labels))
        self.crf = torchcrf.CRF(len(labels), batch_first=True)
        self.to(DEVICE)

    def vectors(self, sentences):
        """The last layer at each word's first piece, and the mask."""
        batch = self.tokenizer(sentences, is_split_into_words=True, padding=True, return_tensors="pt")
        firsts = torch.zeros(len(sentences), max(map(len, sentences)), dtype=torch.long)
        for i, words in enumerate(sentences):
            place = {word: piece for piece, word in reversed(list(enumerate(batch.word_ids(i))))}
            firsts[i, : len(words)] = torch.tensor([place.get(word, 0) for word in range(len(words))])
        states = self.encoder(batch.input_ids.to(DEVICE), batch.attention_mask.to(DEVICE)).last_hidden_state
        mask = torch.arange(firsts.shape[1]) < torch.tensor([len(words) for words in sentences])[:, None]
        return states[torch.arange(len(sentences))[:, None], firsts], mask.to(DEVICE)

    def loss(self, sentences, labels):
        vectors, mask = self.vectors(sentences)
        gold = torch.zeros_like(mask, dtype=torch.long)
        gold[mask] = gold.new_tensor([self.labels.index(label) for each in labels for label in each])
        return -self.crf(self.linear(vectors), gold, mask)

    def stepper(self, total, at_once=BATCH_SIZE):
        """A function that takes a step on a batch. Parts of like length give the same gradient with less padding."""
        head = [*self.linear.parameters(), *self.crf.parameters()]
        groups = [{"params": self.encoder.parameters(), "lr": ENCODER_RATE}, {"params": head, "lr": CRF_RATE}]
        adam = torch.optim.Adam(groups, fused=True)
        schedule = get_linear_schedule_with_warmup(adam, total // 10, total)
        self.train()

        def step(sentences, labels):
            adam.zero_grad()
            order = np.argsort([len(words) for words in sentences])
            for part in np.split(order, range(at_once, len(order), at_once)):
                loss = self.loss([sentences[i] for i in part], [labels[i] for i in part])
                (loss / len(sentences)).backward()
            torch.nn.utils.clip_grad_norm_(self.parameters(), 1.0)
            adam.step()
            schedule.step()

        return step

    @torch.no_grad()
    def tag(self, sentences):
        """Within BIO's constraints, as jcrf decodes."""
        allowed, found = schemes.allowed(self.labels, "bio"), {}
        self.eval()
        self.crf.transitions[~torch.tensor(allowed.transitions)] = -1e4
        self.crf.start_transitions[~torch.tensor(allowed.start)] = -1e4
        for batch in by_length(self.tokenizer, sentences, 32):
            vectors, mask = self.vectors([sentences[i] for i in batch])
            found.update(zip(batch, self.crf.decode(self.linear(vectors), mask), strict=True))
        return [[self.labels[label] for label in found[i]] for i in range(len(sentences))]


def wikigold(part):
    corpus = data.read(f"dataset:wikigold/{part}")
    return corpus.sentences, [schemes.convert(labels, "bio") for labels in corpus.labels]


def fine_tuned_f1(seed):
    torch.manual_seed(seed)
    (sentences, labels), (test, gold), random = wikigold("train"), wikigold("test"), np.random.default_rng(seed)
    peer, cuts = Peer(MINILM, sorted(set().union(*labels))), range(BATCH_SIZE, len(sentences), BATCH_SIZE)
    batches = [batch for _ in range(EPOCHS) for batch in np.split(random.permutation(len(sentences)), cuts)]
    step = peer.stepper(len(batches), at_once=6)
    for batch in batches:
        step([sentences[i] for i in batch], [labels[i] for i in batch])
    return metrics.score(gold, peer.tag(test)).summary()["f1"]


if __name__ == "__main__":
    for seed in sys.argv[1:]:
        print(f"seed {seed}: F1 {fine_tuned_f1(int(seed)):.4f}", flush=True)
