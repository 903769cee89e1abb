"""What `make docs` does not check: the site is complete, and the links into it resolve."""

import inspect
import re
import tomllib

import pytest
from doc_examples import DOCS_DIRECTORY, read_page

import irnet_jax
import renders
import thurstone

ROOT_DIRECTORY = DOCS_DIRECTORY.parent


def list_navigation_pages(entry):
    if isinstance(entry, str):
        return [entry]
    children = entry.values() if isinstance(entry, dict) else entry
    return [page for child in children for page in list_navigation_pages(child)]


def test_navigation_lists_every_page_once():
    config = tomllib.loads((ROOT_DIRECTORY / "zensical.toml").read_text(encoding="utf-8"))
    pages = [path.relative_to(DOCS_DIRECTORY).as_posix() for path in DOCS_DIRECTORY.rglob("*.md")]
    assert sorted(list_navigation_pages(config["project"]["nav"])) == sorted(pages)


@pytest.mark.parametrize("package", [thurstone, irnet_jax, renders])
def test_api_reference_covers_every_export(package):
    # The reference omits an object without a docstring, and a module without a page of its own.
    exports = [getattr(package, name) for name in package.__all__]
    for module in filter(inspect.ismodule, [package, *exports]):
        page_name = f"api/{re.sub('[._]', '-', module.__name__)}.md"
        assert f"::: {module.__name__}\n" in read_page(page_name)
        for name in getattr(module, "__all__", ()):
            assert getattr(module, name).__doc__, name


@pytest.mark.parametrize("name", ["README.md", "CONTRIBUTING.md"])
def test_relative_links_resolve(name):
    text = (ROOT_DIRECTORY / name).read_text(encoding="utf-8")
    links = re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", text)
    assert links
    for path, anchor in links:
        assert (ROOT_DIRECTORY / path).is_file(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", read_page(ROOT_DIRECTORY / path).lower())
            assert anchor in ["-".join(re.findall(r"\w+", heading)) for heading in headings]
