"""Checks that each folder of a crate uses only those below it, so that there is no circle between them."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

TOP = Path(__file__).resolve().parents[1]

# Each crate's folders and leaf files, top first. Those in one string may not use each other.
LAYERS = {
    "agent/src": ["frontends", "commands", "eval", "store", "compile", "project"],
    "ladder/src": ["judge", "measure", "plan"],
    "harness/runner/src": [
        "by_hand vitals",
        "virtual_clock wall_clock",
        "process tags",
        "replay",
        "host",
        "error",
    ],
    "harness/service/src": [
        "conduct",
        "faults",
        "processes",
        "roles",
        "containers",
        "sandbox",
        "matching protocol variables",
        "service",
    ],
    "harness/formats/src": ["scenario records", "samples toml_file", "text ids"],
    "harness/model/src": [
        "ceiling",
        "closed_form",
        "score",
        "downstreams",
        "requests",
        "episodes",
        "scenario",
        "draws inverse_cdf",
        "record violation",
        "shape",
        "time",
    ],
}

# These stand above all the folders.
ABOVE = {"lib", "main", "bin"}


def first_names(text: str) -> Iterator[str]:
    """The first name of each path that starts at the crate's root."""
    for found in re.finditer(r"\bcrate::(?:(\w+)|\{([^;]*)\};)", text):
        items = found[1] or found[2]
        while "{" in items:
            items = re.sub(r"\{[^{}]*\}", "", items)
        yield from (item.split("::")[0].strip() for item in items.split(",") if item.strip())


def faults(source: Path, layers: list[str]) -> Iterator[str]:
    depth = {name: index for index, layer in enumerate(layers) for name in layer.split()}
    for file in sorted(source.rglob("*.rs")):
        parts = file.relative_to(source).with_suffix("").parts
        own = parts[0]
        if own in ABOVE:
            continue
        if own not in depth:
            yield f"{file}: {own} has no place among the layers"
            continue
        lines = file.read_text().splitlines()
        code = [line for line in lines if not line.lstrip().startswith("//")]
        text = "\n".join(code)
        modules = len(parts) - (parts[-1] == "mod")
        if re.search(r"^(pub )?use " + "super::" * modules, text, re.MULTILINE):
            yield f"{file}: leaves its folder through `super`; name the folder from `crate`"
        for name in sorted(set(first_names(text)) - {own}):
            if depth.get(name, -1) <= depth[own]:
                yield f"{file}: {own} uses crate::{name}, which is not below it"


def main() -> None:
    found = [fault for source, layers in LAYERS.items() for fault in faults(TOP / source, layers)]
    sys.exit("\n".join(found) or 0)


if __name__ == "__main__":
    main()
