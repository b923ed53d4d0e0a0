"""One module for each of jcrf's own kinds, with its `KIND`. They use only public names, as anyone's kind does.

Those that need JAX only to train import it in `fit`, so that a tagger starts quickly.
"""
