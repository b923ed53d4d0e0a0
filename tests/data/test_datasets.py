import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from jcrf import InputError
from jcrf.data import _datasets, read
from jcrf.data._layout import Layout
from jcrf.data._read import read_labelled
from tests.data.samples import save


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A server on loopback, as the only origin of downloads, and the empty data folder."""
    data = save(tmp_path, "good", "a O\n").read_bytes()
    save(tmp_path, "changed", "b O\n")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    url, sha256 = f"http://127.0.0.1:{server.server_port}", hashlib.sha256(data).hexdigest()
    files = {f"toy/{name}": _datasets.Download(f"{url}/{name}", sha256) for name in ("good", "changed", "gone")}
    monkeypatch.setattr(_datasets, "downloads", lambda: files)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("JCRF_DATA", str(tmp_path / "data"))
    yield tmp_path / "data"
    server.shutdown()
    server.server_close()


@pytest.fixture
def real(data_dir, monkeypatch):
    monkeypatch.setattr(_datasets, "_download", lambda name, path: pytest.skip(f"{path} is missing"))
    return data_dir


def test_a_missing_file_is_downloaded_once(served):
    assert read("dataset:toy/good").labels == [["O"]]
    (served.parent / "good").unlink()
    assert _datasets.fetch("toy/good") == served / "toy" / "good"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("toy/changed", "wrong checksum"),
        ("toy/gone", "could not be downloaded .*404"),
        ("toy/god", "did you mean 'toy/good'"),
        ("wikigold/tran", "did you mean 'wikigold/train'"),
        ("ocr/small/train", "has no download. To build it, install pystruct"),
        ("../good", "inside the data folder"),
    ],
)
def test_a_file_that_cannot_be_had_says_why_and_leaves_nothing(served, name, message):
    with pytest.raises(InputError, match=message):
        read(f"dataset:{name}")
    assert not any(path.is_file() for path in served.rglob("*"))


def test_checksums_are_those_of_the_real_files(real):
    for name, download in _datasets.downloads().items():
        assert hashlib.sha256(_datasets.fetch(name).read_bytes()).hexdigest() == download.sha256, name


@pytest.mark.parametrize(
    ("name", "format", "sizes", "labels"),
    [
        ("wikigold/{}", "conll", [1399, 297], 5),
        ("trec_qc/{}", "tsv", [5452, 500], 6),
        ("ocr/small/{}", "npz", [704, 6173], 26),
        ("ocr/large/{}", "npz", [6251, 626], 26),
        ("uner_zh_gsdsimp/segmented/{}", "segmented", [3997, 500], 4),
        ("uner_zh_gsdsimp/zh_gsdsimp-ud-{}.iob2", "conllu", [3997, 500], 7),
        ("conll2000/{}.txt", "conll", [8936, 2012], 22),
    ],
)
def test_real_splits(real, name, format, sizes, labels):
    train, layout = read_labelled(f"dataset:{name.format('train')}", Layout())
    test, same = read_labelled(f"dataset:{name.format('test')}", layout)
    assert ([len(train), len(test)], len(set(train.token_labels))) == (sizes, labels)
    assert (layout.format, same) == (format, layout)


def test_real_files_with_oddities(real):
    assert read("dataset:ud_en_ewt/en_ewt-ud-dev.conllu").num_tokens == 25_147
    assert len(read("dataset:wnut17/wnut17train.conll")) == 3394
    assert "\u3000" in read("dataset:crfpp/seg/train.data").columns["word"]


@pytest.mark.parametrize(
    ("name", "documents", "spans"),
    [("litbank/test", 20, 2739), ("ncbi_disease/dev", 100, 787), ("ncbi_disease/train", 593, 5145)],
)
def test_real_spans_are_all_kept(real, name, documents, spans):
    corpus = read(f"dataset:{name}")
    assert (len(set(corpus.documents)), sum(map(len, corpus.spans))) == (documents, spans)
