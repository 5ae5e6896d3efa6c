"""MkDocs hooks that bring the README, the examples and their neighbours into the site."""

from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent


def on_files(files, config):
    outside = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "LICENSE"]
    outside += [f"examples/{path.name}" for path in ROOT.glob("examples/*.*")]
    for name in outside:
        inside = "index.md" if name == "README.md" else name
        files.append(File.generated(config, inside, abs_src_path=str(ROOT / name)))
    return files


def on_page_markdown(markdown, **_):
    return markdown.replace("](docs/", "](").replace("](../", "](")
