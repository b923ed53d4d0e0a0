"""A small file in each text format, and plain views of what was read."""

from jcrf.data._parts import Tagged
from jcrf.data._pipeline import stream
from jcrf.data.formats._output import written

SAMPLES = {
    "a.conll": "-DOCSTART- -X- O\n\nZoë NNP B-PER\nran VBD O\n\n# SYM O\nNew NNP B-LOC\nYork NNP I-LOC\n\n",
    "a.conllu": (
        "# newdoc id = a\n# text = Zoë's\n1-2\tZoë's\t_\t_\t_\t_\t_\t_\t_\t_\n"
        "1\tZoë\tzoë\tPROPN\tNNP\t_\t0\troot\t_\t_\n2\t's\tbe\tAUX\tVBZ\t_\t1\tcop\t_\t_\n"
        "2.1\there\there\tADV\tRB\t_\t_\t_\t_\t_\n\n# newdoc id = b\n1\t#\t#\tSYM\tNN\t_\t0\troot\t_\t_\n\n"
    ),
    "a.iob2": "# text = Zoë ran\n1\tZoë\tB-PER\t-\t-\n2\tran\tO\t-\t-\n\n1\tGo\tO\t-\t-\n\n",
    "a.conllup": "# global.columns = ID UPOS FORM LEMMA\n1\tPROPN\tZoë\tzoë\n\n1\tVERB\tGo\tgo\n\n",
    "tokens.jsonl": (
        '{"tokens": ["Zoë", "ran"], "tags": ["B-PER", "O"], "vectors": [[1, 2], [3, 4.5]], "weight": 2}\n'
        '{"tokens": ["Go"], "tags": ["O"], "vectors": [[0, -1]]}\n'
    ),
    "spans.jsonl": (
        '{"text": "Zoë saw New York.", "spans": [[0, 3, "PER"], {"start": 8, "end": 16, "label": "LOC"}]}\n'
        '{"text": "Go!", "spans": []}\n'
    ),
    "classes.jsonl": '{"text": "Zoë ran", "label": "sport"}\n{"text": "Go, now", "label": "order"}\n',
    "a.crfsuite": "@weight:2\nB\tw=Zoë\tlength:3\nO\tw=\\:\tpath=a\\\\b:-0.5\n\nO\tw=Go\tw=Go\n\n",
    "a.seg": "Zoë à Paris\nça va\n",
    "a.csv": 'id,text,label\n1,Zoë ran,sport\n2,"Go, ""now""\n\nplease",order\n3,5" disk,tech\n',
    "numbers.csv": "height,größe,label\n1.5,2,a\n-3,4e2,b\n",
    "header.txt": "word\ttag\nZoë\tB-PER\nNew York\tB-LOC\n\nGo\tO\n",
    "comments.txt": "# sent_id = 1\nZoë B-PER\nran O\n\n# sent_id = 2\n# O\nGo O\n",
    "rows.csv": "sentence_id,word,size,tag\n1,Zoë,3,B-PER\n1,ran,0.5,O\n2,Go,2,O\n",
    "lists.csv": "tokens,tags\n\"['Zoë', 'ran']\",\"['B-PER', 'O']\"\n['Go' 'on'],['O' 'O']\n",
    "array.json": '[\n {"text": "Zoë ran",\n  "label": [[0, 3, "PER"]]},\n {"text": "Go!", "label": []}\n]\n',
    "a.pubtator": "7|t|Zoë ran\n7|a|To New York. Go.\n7\t0\t3\tZoë\tPER\t-\n7\t11\t19\tNew York\tLOC\t-\n\n8|t|Go\n",
    "webanno.tsv": (
        "#FORMAT=WebAnno TSV 3.3\n#T_SP=x.NamedEntity|value\n\n#Text=Zoë ran\n1-1\t0-3\tZoë\tPER[1]|X\t\n"
        "1-2\t4-7\tran\tPER[1]\t\n\n#Text=Go\n2-1\t8-10\tGo\t_\t\n"
    ),
    "a.tsv": 'text\tlabel\tweight\nZoë ran\tsport\t2\n"Go" now\torder\t0.5\n',
}


def save(folder, name, content, encoding="utf-8"):
    path = folder / name
    path.unlink(missing_ok=True)  # ext4 waits for the disk whenever a file is overwritten in place
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def content(*corpora):
    """Each sequence's inputs, labels and weight, as lists that can be compared."""
    sequences = []
    for corpus in corpora:
        fields = {**corpus.columns, "label": corpus.token_labels, "attributes": corpus.attributes}
        fields["vectors"] = None if corpus.vectors is None else corpus.vectors.tolist()
        fields = {name: corpus.split(values) for name, values in fields.items() if values is not None}
        for i in range(len(corpus)):
            weight = 1 if corpus.weights is None else corpus.weights[i]
            sequences.append({"weight": weight, **{name: rows[i] for name, rows in fields.items()}})
    return sequences


def streamed(path, layout):
    return content(*(part.corpus for part in stream(path, layout)))


def annotated(path, layout, **added):
    """What `jcrf tag` prints by default, where each added column has one value."""
    parts = list(stream(path, layout))
    columns = [{name: [value] * part.corpus.num_tokens for name, value in added.items()} for part in parts]
    return "".join(written(Tagged(part, own)) for part, own in zip(parts, columns, strict=True))
