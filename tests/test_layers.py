"""Imports run one way. Those in functions and under TYPE_CHECKING count too."""

import ast
import collections
import graphlib
from pathlib import Path

from converter.python.origins import TRACING_FRAMEWORKS

ROOT = Path(__file__).parent.parent
#: Lowest first. A module belongs to the longest name that it starts with.
LAYERS = [
    "pyct",
    "transformers",
    "errors python printable progress sizes",
    "decorators",
    "tracing dispatch",
    "backends",
    "kernels",
    "options",
    "state",
    "runtime.core",
    "runtime.values",
    "runtime.control",
    "runtime.library",
    "runtime",
    "conversion",
    "api",
    "guards",
    "compiled explanation testing",
    "verification",
    "cli __main__",
    "frameworks",
    "backends.torch",
]
RANKS = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}
#: Dynamo interprets this hook, so it must import its target by name.
HOOK = "runtime.hand_over", "frameworks.torch.bridge"


def name_of(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(part for part in parts if part not in ("converter", "__init__"))


PATHS = {
    name_of(path): path
    for folder in ("pyct", "transformers", "converter")
    for path in sorted((ROOT / folder).rglob("*.py"))
    if path.resolve() == path
}


def imported_names(module):
    for node in ast.walk(ast.parse(PATHS[module].read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def longest_prefix(name, known):
    while name and name not in known:
        name = name.rpartition(".")[0]
    return name


NAMES = {module: set(imported_names(module)) for module in PATHS}
IMPORTS = {
    module: {
        longest_prefix(name.removeprefix("converter."), PATHS)
        for name in names
        if name.startswith("converter.")
    }
    for module, names in NAMES.items()
}


def is_the_hook(module, imported):
    return module == HOOK[0] and imported.startswith(HOOK[1])


def test_no_module_imports_a_higher_layer():
    def rank(module):
        return RANKS[longest_prefix(module, RANKS)] if module else RANKS["verification"] + 0.5

    upwards = [
        (module, other)
        for module, imported in IMPORTS.items()
        for other in imported
        if rank(other) > rank(module) and not is_the_hook(module, other)
    ]
    assert upwards == []
    assert sum(map(len, IMPORTS.values())) > 1000


def test_there_is_no_cycle():
    graph = {
        module: {other for other in imported - {module} if not is_the_hook(module, other)}
        for module, imported in IMPORTS.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(PATHS)


def importers_of(packages):
    return [m for m, names in NAMES.items() if {n.partition(".")[0] for n in names} & {*packages}]


def test_only_back_ends_import_a_framework():
    importers = importers_of(TRACING_FRAMEWORKS)
    assert {module.partition(".")[0] for module in importers} == {"frameworks"}


def test_no_folder_has_many_files():
    counts = collections.Counter(path.parent for path in PATHS.values() if path.stem != "__init__")
    assert [folder.name for folder, count in counts.items() if count > 22] == []


def test_kernels_stand_alone_and_one_module_has_llvmlite():
    used = {other for module in PATHS if module.startswith("kernels") for other in IMPORTS[module]}
    assert {module.partition(".")[0] for module in used} == {"kernels", "sizes"}
    assert importers_of(["llvmlite"]) == ["kernels.cpu.machine"]


def test_only_the_command_line_and_explain_import_rich():
    assert {module.partition(".")[0] for module in importers_of(["rich"])} == {"cli", "explanation"}
