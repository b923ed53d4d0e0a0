"""Raw text: where its tokens and its sentences begin and end, and a corpus that keeps those places."""
