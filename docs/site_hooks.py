"""Gives MkDocs the files outside docs/ that the manual links to."""

from pathlib import Path

from mkdocs.structure.files import File

PROJECT = Path(__file__).resolve().parents[1]
PAGES = {"index.md": "README.md", "CHANGELOG.md": "CHANGELOG.md"}


def on_files(files, config):
    sources = [*PROJECT.glob("examples/*.*"), *PROJECT.glob("benchmarks/*.cc")]
    names = PAGES | {name: name for name in (p.relative_to(PROJECT).as_posix() for p in sources)}
    for name, source in names.items():
        files.append(File.generated(config, name, abs_src_path=str(PROJECT / source)))
    return files


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri in PAGES:
        return markdown.replace("](docs/", "](")
    if "/" in page.file.src_uri:  # Its links stay within docs/.
        return markdown
    return markdown.replace("](../README.md", "](index.md").replace("](../", "](")
