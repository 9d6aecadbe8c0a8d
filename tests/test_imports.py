"""Imports point one way. Those for type checking and those inside functions count too."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# A folder may import those of earlier layers, and the single modules at the root.
LAYERS = [
    ["geometry"],
    ["language"],
    ["formulations", "analysis"],
    ["solvers"],
    ["derivation"],
    ["estimators"],
    ["data"],
    ["comparison"],
    ["experiments", "cli"],
]
LEVELS = {folder: level for level, layer in enumerate(LAYERS) for folder in layer}

Name = tuple[str, ...]


def imported_names(source: str, package: Name) -> Iterator[Name]:
    """The full name of everything that a module in this package imports."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else ()
            module = node.module.split(".") if node.module else []
            yield from ((*start, *module, alias.name) for alias in node.names)


@cache
def all_imports() -> dict[Name, set[Name]]:
    """For each module, the modules of twinview and the other packages that it imports."""
    files = [*ROOT.glob("*.py"), *(f for folder in LEVELS for f in (ROOT / folder).rglob("*.py"))]
    modules = {("twinview", *file.relative_to(ROOT).with_suffix("").parts): file for file in files}

    stub = imported_names((ROOT / "__init__.pyi").read_text("utf-8"), ("twinview",))
    exports = {("twinview", name[-1]): name for name in stub}

    def module_of(name: Name) -> Name:
        name = exports.get(name, name)  # a public name counts as an import of its own module
        if name[0] != "twinview":
            return name[:1]
        found = [each for each in (name, (*name, "__init__")) if each in modules]
        return found[0] if found else module_of(name[:-1])

    return {
        module: set(map(module_of, imported_names(file.read_text("utf-8"), module[:-1])))
        for module, file in modules.items()
    }


def own_imports() -> list[tuple[Name, Name]]:
    pairs = [(module, each) for module, names in all_imports().items() for each in names]
    return sorted(pair for pair in pairs if pair[1][0] == "twinview")


def cycle(pairs: list[tuple[Name, Name]]) -> list[str]:
    """The names along one cycle, each of which imports the next. Empty if there is none."""
    importers = defaultdict(set)
    for importer, imported in pairs:
        if importer != imported:
            importers[imported].add(importer)
    try:
        TopologicalSorter(importers).prepare()
    except CycleError as error:
        return [".".join(name) for name in error.args[1]]
    return []


def folder_imports(pairs: list[tuple[Name, Name]], parent: Name) -> list[tuple[Name, Name]]:
    """The imports within a folder, with each subfolder and each of its own files as one unit.

    A package's `__init__` is left out, since it only passes names on.
    """
    depth = len(parent)
    return [
        (importer[: depth + 1], imported[: depth + 1])
        for importer, imported in pairs
        if importer[:depth] == imported[:depth] == parent and importer[depth] != "__init__"
    ]


def test_every_package_has_a_layer():
    assert {file.parent.name for file in ROOT.glob("*/__init__.py")} == set(LEVELS)


def test_folders_import_only_earlier_layers():
    wrong = [
        f"{'.'.join(importer)} imports {'.'.join(imported)}"
        for importer, imported in own_imports()
        if importer[1] in LEVELS
        and importer[1] != imported[1]
        and LEVELS.get(imported[1], -1) >= LEVELS[importer[1]]
    ]
    assert not wrong


def test_geometry_does_not_import_cvxpy():
    users = [module for module, names in all_imports().items() if ("cvxpy",) in names]
    assert users and not [module for module in users if module[1] == "geometry"]


@pytest.mark.parametrize("folder", LEVELS)
def test_no_cycle_between_the_modules_of_a_folder(folder):
    assert not cycle([pair for pair in own_imports() if pair[0][1] == folder])


def test_no_cycle_between_modules_anywhere():
    assert not cycle(own_imports())


@pytest.mark.parametrize("folder", LEVELS)
def test_no_cycle_between_subfolders(folder):
    parents = {module[:-1] for module in all_imports() if module[1] == folder}
    cycles = [cycle(folder_imports(own_imports(), parent)) for parent in sorted(parents)]
    assert not any(cycles), cycles


def test_hidden_imports_and_cycles_of_folders_are_found():
    source = "if TYPE_CHECKING:\n from ..b import B\ndef f():\n from . import c\n import d.e"
    assert set(imported_names(source, ("p", "q"))) == {("p", "b", "B"), ("p", "q", "c"), ("d", "e")}
    pairs = [(("p", "a"), ("p", "q", "b")), (("p", "q", "c"), ("p", "a"))]
    assert not cycle(pairs)
    assert set(cycle(folder_imports(pairs, ("p",)))) == {"p.a", "p.q"}
