"""MkDocs hooks that make one site of pages which were written to be read in the repository.

The site gains the README and the other pages at the repository's root, the source files that pages link to, and the API
reference. Maths becomes MathML, so the site needs no network.
"""

import html
import posixpath
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parent.parent.parent
ROOT_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "CONTRIBUTING.md": "contributing.md"}
LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#\s]+(?=[#)])")
CODE = re.compile(r"(^```.*?^```|`[^`\n]*`)", re.DOTALL | re.MULTILINE)
MATHS = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def site_path(path: str) -> str:
    """Where the site has the file with this path in the repository."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return ROOT_PAGES.get(path) or f"source/{path.replace('/', '-').replace('.', '-')}.md"


def relinked(markdown: str, path: str, linked: set[str]) -> str:
    """The page at this path in the repository, with links for the site. Their targets are added to `linked`."""

    def target(link: re.Match[str]) -> str:
        found = posixpath.normpath(posixpath.join(posixpath.dirname(path), link[0]))
        linked.add(found)
        return posixpath.relpath(site_path(found), posixpath.dirname(site_path(path)) or ".")

    parts = CODE.split(markdown)
    parts[::2] = [LINK.sub(target, prose) for prose in parts[::2]]
    return "".join(parts)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    linked = {*ROOT_PAGES, *(f"docs/{page.src_uri}" for page in files.documentation_pages())}
    done: set[str] = set()
    while linked - done:
        path = min(linked - done)
        done.add(path)
        if not (ROOT / path).is_file():  # MkDocs reports the link
            continue
        if path.endswith(".md"):
            content = relinked((ROOT / path).read_text(encoding="utf-8"), path, linked)
        elif not path.startswith("docs/"):
            content = f"# {path}\n\n````{Path(path).suffix[1:]}\n{(ROOT / path).read_text(encoding='utf-8')}````\n"
        else:
            continue
        original = files.get_file_from_path(site_path(path))
        if original is not None:
            files.remove(original)
        files.append(File.generated(config, site_path(path), content=content))
    for page in re.findall(r"api/[\w.]+\.md", str(config.nav)):
        files.append(File.generated(config, page, content=f"::: {Path(page).stem}\n"))
    return files


def on_page_content(content: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    def mathml(formula: re.Match[str]) -> str:
        tag, latex = formula.groups()
        # Browsers put no space after a function's name.
        spaced = re.sub(r"\\(log|exp) ", r"\\\1\\, ", html.unescape(latex))
        markup = convert(spaced, display="block" if tag == "div" else "inline")
        return f'<{tag} class="arithmatex">{markup}</{tag}>'

    return MATHS.sub(mathml, content)
